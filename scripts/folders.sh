# Sourced by the other scripts. Both folders lie outside the checkout, so that
# every checkout on a machine shares one copy of the engines and one build.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pixels-delta
export PIXELS_DELTA_TOOLS=${PIXELS_DELTA_TOOLS:-$cache/tools}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
unset cache
