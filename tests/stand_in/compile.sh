#!/bin/sh
# Compiles FOLDER/kernel.cu into FOLDER/kernel.so, for the stand-in driver. Usage: compile.sh FOLDER [OPTION...]
set -eu
here=$(dirname "$0")
cd "$1"
shift
# Launches do not overlap here, so none needs to wait for another.
sed -e 's/asm volatile("griddepcontrol[^)]*);//' -e 's/extern __shared__/extern/' kernel.cu >plain.cu
if grep -q '\basm\b.*\(cvt\.f32\|cvt\.rn\.f16\|sync\|async\|\.gpu\.\)' plain.cu; then
    echo "error: the stand-in cannot run inline PTX"
    exit 1
fi
c++ -std=c++17 -x c++ -E -P -D_GLIBCXX_INCLUDE_NEXT_C_HEADERS -include "$here/device.cuh" "$@" plain.cu >whole.ii
{
    sed 's/\b__global__\b//g' whole.ii
    tr '\n' ' ' <whole.ii | grep -oE '__global__ +void +\w+' |
        sed -E 's/.* (\w+)/extern "C" const stand_in_entry stand_in_entry_\1 = stand_in_caller<\1>::entry;/'
} >entries.ii
c++ -std=c++17 -O1 -w -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -fPIC -shared -s entries.ii -o kernel.so
