# Keeps stallguard's shims in front when bash or zsh changes PATH, as `nvm use` does.
# Each tool has a folder under only/ that holds just its shim. That folder goes first on PATH when
# the real tool would be found before the shims. All other programs keep their order.
__stallguard_status=$? __stallguard_root={{root}} __stallguard_calls=0
export {{shell}}=bash

__stallguard_put_in_front() {
    local rest="$PATH:" bin=$__stallguard_root/bin only=$__stallguard_root/only
    local kept= fronts= is_behind= folder tool
    while [ -n "$rest" ]; do
        folder=${rest%%:*} rest=${rest#*:}
        case $folder in "$only"/*) continue ;; "$bin") is_behind=1 ;; esac
        kept=$kept:$folder
        # The tools in the folders that PATH had at the start have their shims in bin/.
        case $is_behind:${{{startPath}}-}: in 1*:"$folder":*) continue ;; esac
        [ -e "$folder/{{marker}}" ] && continue
        for tool in {{tools}}; do
            [ -x "$folder/$tool" ] && [ -f "$folder/$tool" ] || continue
            [ -n "$is_behind" ] && [ -x "$bin/$tool" ] && continue
            case $fronts in *"/$tool:"*) ;; *) fronts=$fronts$only/$tool: ;; esac
        done
    done
    [ "$PATH" = "$fronts${kept#:}" ] || export PATH="$fronts${kept#:}" || :
    __stallguard_path=$PATH
}

# Runs before each command. It is given $_, because a call sets $_ to its last argument.
__stallguard_before_command() {
    local line=${BASH_COMMAND-${ZSH_DEBUG_CMD-}} only=$__stallguard_root/only rest word tool
    # A call takes some microseconds, which a long loop would feel. And the trap cannot hide from
    # `set -v`, or from a trace that is not on stderr. In these cases it gives up.
    __stallguard_calls=$((__stallguard_calls + 1))
    if [[ $__stallguard_calls -gt {{mostCalls}} || $- == *v* || -n ${BASH_XTRACEFD-} ]]; then
        trap '' DEBUG
    fi
    [ "${PATH-}" = "$__stallguard_path" ] || [ -z "${PATH-}" ] || __stallguard_put_in_front
    [ -z "${__stallguard_function-}" ] || unset -f "$__stallguard_function"
    __stallguard_function=

    # The program is the first word that is no assignment. A here-document may follow, of any size.
    rest="${line:0:4096} "
    while word=${rest%% *} && [[ $word == *=* ]]; do rest=${rest#* }; done
    tool=${word##*/}
    [[ " {{tools}} " == *" $tool "* ]] || return 0
    if [[ $word == */* ]]; then
        [[ -x $word && ! -e ${word%/*}/{{marker}} ]] && __stallguard_intercept "$word"
    elif [[ " $line" == *" PATH="*" $tool "* ]]; then
        __stallguard_intercept
    elif [[ ! -x $__stallguard_root/bin/$tool && ${PATH-} != *"$only/$tool:"* ]]; then
        # It has no shim in bin/, so it was installed during the session, if at all.
        command -v "$tool" >/dev/null && export PATH="$only/$tool:$PATH" && __stallguard_path=$PATH
    fi
    return 0
}

# In `./tool` and in `PATH=… tool`, only a function of that name comes before the real tool. It
# lasts for this one command. With -a or -x it would show, and with -o posix its name is an error.
__stallguard_intercept() {
    [[ -n ${BASHPID-} && $- != *[ax]* && $word != *[!A-Za-z0-9_./-]* ]] || return 0
    { shopt -oq posix || typeset -f "$word" >/dev/null; } && return 0
    # Where bash would have become the tool, the function must too, or `kill $!` and a caller's
    # timeout would miss it. That is in a forked job, and for the only command of `bash -c`.
    local shell=$BASHPID
    [ "$line" != "${BASH_EXECUTION_STRING-}" ] || shell=
    eval "$word() {
        local -x {{called}}=${1-}
        [ \$BASHPID = '$shell' ] || exec \"\$__stallguard_root/only/$tool/$tool\" \"\$@\"
        \"\$__stallguard_root/only/$tool/$tool\" \"\$@\" || return
    }"
    __stallguard_function=$word
}

# /etc/profile may have dropped the shims from PATH.
if [ -n "${BASH_VERSION-}" ] && shopt -q login_shell && [[ :$PATH: != *":$__stallguard_root/bin:"* ]]; then
    PATH=$__stallguard_root/bin:$PATH
fi
__stallguard_put_in_front

if [[ $- == *i* && -z ${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-} ]]; then
    # In a terminal, the DEBUG trap may belong to the prompt's theme. So we act at each prompt.
    if [ -n "${ZSH_VERSION-}" ]; then
        autoload -Uz add-zsh-hook && add-zsh-hook precmd __stallguard_put_in_front
    elif [[ ${PROMPT_COMMAND[*]-} != *stallguard* ]]; then
        PROMPT_COMMAND=${PROMPT_COMMAND:+$PROMPT_COMMAND$'\n'}". \"\$__stallguard_root/{{hook}}\""
    fi
elif [[ -z ${{{guarded}}-} && $- != *v* && -z ${BASH_XTRACEFD-} ]]; then
    case ${BASH_VERSION-}:${BASH_EXECUTION_STRING-PIPESTATUS} in
        3.*PIPESTATUS* | *"set -v"*) ;; # In the bash of macOS, a trap may overwrite PIPESTATUS.
        *)
            # Subshells and functions get the trap only with -T, which also changes RETURN traps.
            case ${BASH_EXECUTION_STRING-} in *RETURN*) ;; *"("*PATH=*) set -T ;; esac
            trap '{ __stallguard_before_command "$_"; } 2>/dev/null' DEBUG ;;
    esac
fi
# As a prompt command, this must leave the last status for the prompt to show.
return $__stallguard_status
