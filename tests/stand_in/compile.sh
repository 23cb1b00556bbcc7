#!/bin/sh
# Compiles FOLDER/kernel.cu into FOLDER/kernel.so, for the stand-in driver. Usage: compile.sh FOLDER [OPTION...]
set -eu
here=$(dirname "$0")
cd "$1"
shift
# An asm statement loses its constraints and its clobbers.
sed -zE -e 's/\basm( volatile)?\(/stand_in_asm(/g' -e 's/[[:space:]:,]+"[=+]?[dfhlnr]"\(/, (/g' \
    -e 's/[[:space:]:]+"memory"//g' -e 's/extern __shared__/extern/g' kernel.cu >plain.cu
c++ -std=c++17 -x c++ -E -P -D_GLIBCXX_INCLUDE_NEXT_C_HEADERS -include "$here/device.cuh" "$@" plain.cu >whole.ii
{
    sed -E 's/\b__(global|cluster_of_[0-9])__\b//g' whole.ii
    tr '\n' ' ' <whole.ii | grep -oE '__global__ +void +(__cluster_of_[0-9]__ +)?\w+' |
        sed -E -e '/__cluster_of_/!s/void/__cluster_of_1__/' \
            -e 's/.*__cluster_of_(.)__ +(\w+)/extern "C" const stand_in_entry stand_in_entry_\2 = stand_in_caller<\2>::entry(\1);/'
} >entries.ii
c++ -std=c++17 -O1 -w -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -fPIC -shared -s entries.ii -o kernel.so
