#!/bin/sh
# Usage: gpu_check.sh [DEVICE [FOLDER]]
# Runs from the folder that `make gpu-kit` makes. Each part has a time limit, and a part that fails
# does not stop the others, so a card is held for under eight minutes whatever happens.
set -u

kit=$(cd "$(dirname "$0")" && pwd)
device=${1:-cuda:0}
results=${2:-gpu-check}
export LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export CUDA_CACHE_MAXSIZE="${CUDA_CACHE_MAXSIZE:-2147483648}" # so that no PTX is compiled twice
mkdir -p "$results" || exit 1
: >"$results/summary.txt"
rm -f "$results"/evidence.yaml* # or an earlier run's would pass for this one's, if qualify fails

# The emulator is no card: it gets more time, and only the smallest step.
slowness=1
shapes="tiny small 135m"
case $device in
emu*) slowness=4 shapes=tiny ;;
esac

# part NAME SECONDS COMMAND...
part() {
    name=$1
    limit=$(($2 * slowness))
    shift 2
    started=$(date +%s)
    timeout -k 2 "$limit" "$@" >"$results/$name.log" 2>&1
    case $? in
    0) verdict=PASS ;;
    124 | 137) verdict="FAIL (out of time)" ;;
    *) verdict=FAIL ;;
    esac
    echo "$verdict  $name on $device, $(($(date +%s) - started)) s" | tee -a "$results/summary.txt"
}

part devices 20 "$kit/bin/sm86train" devices --device "$device"
if grep -q '^FAIL' "$results/summary.txt"; then
    cat "$results/devices.log"
    exit 1
fi

# These wait mostly for the host, so they run side by side.
for test in "$kit"/bin/test_*; do
    part "${test##*/}" 170 env SM86TRAIN_TEST_DEVICE="$device" "$test" &
done
for dtype in f32 bf16; do
    part "gate-$dtype" 170 "$kit/bin/train_qwen2_tiny" --gate --device "$device" --dtype $dtype &
done
# The driver keeps the PTX that it compiles, so these spare the timed run from compiling it in turn.
[ "$slowness" -ne 1 ] || for letters in a-c d-g h-l m n-q r s t-z; do
    timeout -k 2 170 "$kit/bin/sm86train" qualify --device "$device" --only "[$letters]*" \
        --out "$results/warming-$letters" >/dev/null 2>&1 &
done
wait
rm -f "$results"/warming-*

# These are timed, so each has the card to itself.
part qualify 180 "$kit/bin/sm86train" qualify --device "$device" --out "$results/evidence.yaml"
for shape in $shapes; do
    for dtype in f32 bf16; do
        part "step-$shape-$dtype" 14 "$kit/bin/sm86train" bench step "$shape" --device "$device" --dtype $dtype
    done
done

echo "the results are in $results"
! grep -q '^FAIL' "$results/summary.txt"
