#!/bin/sh
# Compiles FOLDER/kernel.cu into FOLDER/kernel.so, for the stand-in driver. Usage: compile.sh FOLDER [OPTION...]
set -eu
here=$(dirname "$0")
cd "$1"
shift
if grep -q 'wgmma\.\|mbarrier\.' kernel.cu; then
    echo "error: the stand-in cannot run Hopper's own instructions"
    exit 1
fi
# An asm statement loses its constraints and its clobbers.
sed -zE -e 's/\basm( volatile)?\(/stand_in_asm(/g' -e 's/[[:space:]:,]+"[=+]?[dfhlnr]"\(/, (/g' \
    -e 's/[[:space:]:]+"memory"//g' -e 's/extern __shared__/extern/g' kernel.cu >plain.cu
c++ -std=c++17 -x c++ -E -P -D_GLIBCXX_INCLUDE_NEXT_C_HEADERS -include "$here/device.cuh" "$@" plain.cu >whole.ii
{
    sed 's/\b__global__\b//g' whole.ii
    tr '\n' ' ' <whole.ii | grep -oE '__global__ +void +\w+' |
        sed -E 's/.* (\w+)/extern "C" const stand_in_entry stand_in_entry_\1 = stand_in_caller<\1>::entry;/'
} >entries.ii
c++ -std=c++17 -O1 -w -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -fPIC -shared -s entries.ii -o kernel.so
