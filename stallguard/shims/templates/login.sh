# Read by every bash that is not interactive. A login shell has just run /etc/profile, which may
# have dropped the shims from PATH or put the system's tools before them.
if shopt -q login_shell; then
    PATH={{bin}}:$PATH
fi
# The user's own BASH_ENV, expanded as bash would have.
eval "[ ! -f \"${STALLGUARD_BASH_ENV-}\" ] || . \"${STALLGUARD_BASH_ENV-}\""
