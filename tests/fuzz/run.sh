#!/bin/sh
# Fuzzes under AddressSanitizer and UndefinedBehaviorSanitizer. Needs clang with libFuzzer, and NumPy.
#
#   tests/fuzz/run.sh                  a quick share of each target, from fixed seeds, as CI does
#   tests/fuzz/run.sh 900 run check    900 seconds of each of these; what they learn is kept for next time
#
# An input that fails is saved in build-fuzz/. Pass it to build-fuzz/tests/fuzz/fuzz_TARGET to replay it.
set -eu
cd "$(dirname "$0")/../.."
build=build-fuzz

flags="-fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=$PWD/tests/fuzz/uninstrumented.txt"
flags="$flags -fsanitize-ignorelist=$PWD/tests/fuzz/unchecked.txt"
[ -f $build/build.ninja ] || CC=${CLANG:-clang} meson setup $build -Doptimization=1 -Ddebug=true \
    -Db_sanitize=address,undefined -Db_lundef=false \
    -Dc_args="$flags -fno-sanitize-recover=all -gline-tables-only -Wno-pass-failed"
ninja -C $build tests/fuzz/fuzz_run tests/fuzz/fuzz_check tests/fuzz/fuzz_case tests/fuzz/fuzz_npy \
    tests/fuzz/fuzz_ptx
"${PYTHON:-python3}" -m tests.fuzz.seeds $build/seeds

if [ $# -gt 0 ]; then
    limit=-max_total_time=$1 learnt=$build/corpus
    shift
else
    limit="-seed=1 -runs=3000" learnt=$build/quick
    rm -rf $learnt
fi
[ $# -gt 0 ] || set -- run check case npy ptx
for target; do
    mkdir -p "$learnt/$target"
    $build/tests/fuzz/fuzz_"$target" $limit -timeout=30 -rss_limit_mb=4096 -max_len=20000 -mutate_depth=3 \
        -artifact_prefix="$build/$target-" -verbosity=0 -print_final_stats=1 "$learnt/$target" "$build/seeds/$target"
done
