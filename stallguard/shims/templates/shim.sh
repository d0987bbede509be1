#!{{interpreter}}
# stallguard's shim. It starts Python only for a call that may be a download.
# Its variables begin with sg_, so that they overwrite none of the caller's.

# Sets sg_real to the first program of this name on PATH that is no shim and is not listed in $1.
sg_find() {
    for sg_folder in $sg_path; do
        sg_real=${sg_folder:-.}/{{name}}
        case :$1: in *:"$sg_real":*) continue ;; esac
        [ -f "$sg_real" ] && [ -x "$sg_real" ] && [ ! -e "$sg_folder/{{marker}}" ] && return
    done
    return 1
}

# A version manager's own shim may hand the call back to this one, which would loop for ever. We
# see that when the same process returns with as many arguments, or when calls nest deeper than
# they do in real use. The programs already tried are then skipped. STALLGUARD_TRAIL holds
# NAME:PID.ARGUMENTS:DEPTH:PROGRAM:PROGRAM…
sg_resolve() {
    sg_count=$1 sg_depth=0 sg_tried= sg_too_deep=12
    set -- $STALLGUARD_TRAIL
    if [ "$1" = {{name}} ]; then
        sg_depth=$(($3 + 1))
        if [ "$2" = "$$.$sg_count" ] || [ "$sg_depth" -ge $sg_too_deep ]; then
            shift 3
            sg_tried="$*"
        fi
    fi
    if ! sg_find "$sg_tried"; then
        [ "$sg_depth" -lt $((2 * sg_too_deep)) ] || return
        # A build may have saved this shim's path, and call it with no real tool on PATH.
        sg_find || { sg_real={{found}} && [ -x "$sg_real" ]; } || return
    fi
    export STALLGUARD_TRAIL="{{name}}:$$.$sg_count:$sg_depth:$sg_real${sg_tried:+:$sg_tried}"
}

# True if the arguments name a URL, besides a proxy's, and all such URLs are on loopback.
sg_is_local() {
    sg_local= sg_before=
    for sg_word; do
        sg_rest=${sg_word#http://}
        case $sg_word in *://*@*) return 1 ;; esac
        case ${sg_rest#https://}/ in
            localhost[:/]* | 127.0.0.1[:/]*)
                case $sg_before in -*x | --*proxy* | --socks* | -e | --referer) ;; *) sg_local=1 ;; esac ;;
            *) case $sg_word in *://*) return 1 ;; esac ;;
        esac
        sg_before=$sg_word
    done
    [ -n "$sg_local" ]
}

sg_path=$PATH:
IFS=:
set -f
if ! sg_resolve $#; then
    echo "{{name}}: command not found" >&2
    exit 127
fi
IFS=' '
# If SHELLOPTS is exported, these options would reach the tool's own scripts.
set +f ${BASH_VERSION:++p}

# The first line has kept LC_ALL from bash, which warns of a locale that is not installed.
[ -z "${sg_locale-}" ] || { export LC_ALL="$sg_locale"; } 2>&-
# It has also saved an exported SHELLOPTS, which bash replaces and lets no script set.
sg_env=${sg_options:+/usr/bin/env SHELLOPTS=$sg_options}
unset sg_locale sg_options

case " $* " in
    " --version " | " --help ") ;;
    {{downloads}})
        # stallguard may have been removed, or be hidden by a sandbox.
        if [ -z "${{guarded}}" ] && ! {{local}} && [ -x {{python}} ] && [ -e {{script}} ]; then
            exec $sg_env {{launcher}} "$sg_real" {{name}} "$@"
        fi ;;
esac
# With -a, the tool's messages name it as it was typed, and not by its path.
exec ${BASH_VERSION:+-a {{name}}} $sg_env "$sg_real" "$@"
