#!{{interpreter}}
# stallguard's shim. Python starts only for a call that may be a download.
# Variables begin with sg_, so as to overwrite none of the caller's.

# Sets sg_real to the first program of this name on PATH that is no shim and is not listed in $1.
sg_find() {
    for sg_folder in $sg_path; do
        sg_real=${sg_folder:-.}/{{name}}
        case :$1: in *:"$sg_real":*) continue ;; esac
        [ -f "$sg_real" ] && [ -x "$sg_real" ] && [ ! -e "$sg_folder/{{marker}}" ] && return
    done
    return 1
}

# A version manager's own shim may hand the call back to this one. That shows as the same process
# coming again with as many arguments, or as nesting deeper than real use; it is then passed by.
sg_resolve() {
    sg_count=$1 sg_depth=0 sg_passed=
    set -- $STALLGUARD_TRAIL
    if [ "$1" = {{name}} ]; then
        sg_depth=$(($3 + 1))
        if [ "$2" = "$$.$sg_count" ] || [ "$sg_depth" -ge 12 ]; then
            shift 3
            sg_passed="$*"
        fi
    fi
    sg_find "$sg_passed" || { [ "$sg_depth" -lt 24 ] && sg_find; } || return
    export STALLGUARD_TRAIL="{{name}}:$$.$sg_count:$sg_depth:$sg_real${sg_passed:+:$sg_passed}"
}

# True if every URL among the arguments is on loopback, and there is one that is not the proxy's.
sg_is_local() {
    sg_local= sg_before=
    for sg_word; do
        case $sg_word in
            *://*@*) return 1 ;;
            {{loopback}})
                case $sg_before in -*x | --*proxy* | --socks* | -e | --referer) ;; *) sg_local=1 ;; esac ;;
            *://*) return 1 ;;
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
# An exported SHELLOPTS would hand these options on to the tool's own scripts.
set +f ${BASH_VERSION:++p}

case " $* " in
    " --version " | " --help ") ;;
    {{downloads}})
        # If stallguard has been uninstalled, the tool must go on working.
        if [ -z "${{guarded}}" ] && [ -x {{python}} ] && [ -d {{package}} ] && ! {{local}}; then
            exec {{python}} -E {{launcher}} "$sg_real" {{name}} "$@"
        fi ;;
esac
exec "$sg_real" "$@"
