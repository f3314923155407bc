# shellcheck shell=bash
# Sourced after scripts/build-settings.sh: builds the last release from the repository's history.

RELEASE=0318395
# A folder of its own: cargo would take the two versions of a crate for one.
OLD=$HOME/.cache/mapjob/release-$RELEASE
OLD_BIN_DIR=$OLD/target/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}debug

# build_release PROGRAM...   leaves the programs in $OLD_BIN_DIR.
build_release() {
  git cat-file -e "$RELEASE^{commit}" || fail "this clone lacks that release; run: git fetch --unshallow"
  if [[ ! -d $OLD ]]; then
    mkdir -p "$OLD.partial"
    git archive "$RELEASE" | tar -x -C "$OLD.partial"
    mv "$OLD.partial" "$OLD"
  fi
  (cd "$OLD" && CARGO_TARGET_DIR=$OLD/target CARGO_BUILD_BUILD_DIR=$OLD/target build debug "$@")
  ls "${@/#/$OLD_BIN_DIR/}" >/dev/null
}
