#!/bin/sh
# Installs to an empty prefix, then builds and runs the examples of one language against it, as their comments say.
# Usage: install.sh c|fortran SOURCE_DIR BUILD_DIR C_COMPILER [FLAG]
# shellcheck disable=SC2046,SC2086 # pkg-config's answers and the flag are lists of words.
set -eux
language=$1 source=$2 build=$3 compiler=$4 flag=${5:-}
command -v pkg-config || exit 77

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cmake --install "$build" --prefix "$scratch/prefix" >/dev/null
PKG_CONFIG_PATH=$(dirname "$(find "$scratch/prefix" -name weft.pc)")
LD_LIBRARY_PATH=$PKG_CONFIG_PATH/..
export PKG_CONFIG_PATH LD_LIBRARY_PATH

build_with_cmake() {
    CC=$compiler CFLAGS=$flag FFLAGS=$flag cmake -S "$source/examples/$1" -B "$1" -DCMAKE_PREFIX_PATH="$scratch/prefix"
    cmake --build "$1"
}

if [ "$language" = c ]; then
    prefix/bin/weft check "$(pkg-config --variable=kernelsdir weft)/linalg.weft"
    test -z "$(nm -D --defined-only "$LD_LIBRARY_PATH/libweft.so.1" | grep -v ' weft_')"

    test -s prefix/share/man/man1/weft.1
    build_with_cmake c
    c/residual cpu | grep -F '|b - A x| = 5 on'
    build_with_cmake ahead
    rm "$LD_LIBRARY_PATH"/libweft.so*
    ahead/norms | grep -Fx '|(3, 4, 12)| = 13 in f32 and 13 in f64'
    "$compiler" $flag "$source/examples/c/residual.c" $(pkg-config --static --cflags --libs weft) -o static
    ./static cpu | grep -F '|b - A x| = 5 on'
else
    command -v gfortran || exit 77
    build_with_cmake fortran
    fortran/heat
    gfortran $flag -std=f2018 -Wall -Wextra -Werror "$(pkg-config --variable=fortran_source weft)" \
        "$source/tests/install/module.f90" $(pkg-config --libs weft) -o module
    ./module
fi
