# Every bash that is not interactive reads this first, with stderr closed to hide it from `bash -x`.
. {{hook}}
# The user's own BASH_ENV, expanded as bash would expand it. Descriptor 9 is the real stderr.
if [ -n "${STALLGUARD_BASH_ENV-}" ]; then
    eval "__stallguard_own=\"$STALLGUARD_BASH_ENV\""
    [ ! -f "$__stallguard_own" ] || . "$__stallguard_own" 2>&9 9>&-
fi
