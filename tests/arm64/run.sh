#!/bin/bash
# Builds the C core for arm64 and runs its tests of the vector loops under emulation, so the NEON tier must give
# the portable tier's bits, and both must give an H100's. For Debian on x86-64, with qemu-user, gcc-aarch64-linux-gnu
# and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$PWD/build-arm64
libraries=$build/root/usr/lib/aarch64-linux-gnu

# The arm64 libraries are unpacked here, so the system's own packages stay as they are.
if [ ! -d "$libraries" ]; then
    mkdir -p "$build/lists/partial" "$build/packages"
    apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oAPT::Sandbox::User="$(id -un)"
        -oDir::State::Lists="$build/lists" -oDir::Cache="$build/packages")
    "${apt[@]}" update
    (cd "$build/packages" && "${apt[@]}" download libsleef{3,-dev} libjansson{4,-dev} libedit{2,-dev} libbsd{0,-dev} \
        libmd{0,-dev} libtinfo6 libncurses-dev check libsubunit{0,-dev})
    for package in "$build"/packages/*.deb; do dpkg -x "$package" "$build/root"; done
fi

search=$libraries:$build/root/lib/aarch64-linux-gnu
cat >"$build/cross.ini" <<END
[binaries]
c = ['ccache', 'aarch64-linux-gnu-gcc']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkg-config = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu', '-E', 'LD_LIBRARY_PATH=$search']
[properties]
sys_root = '$build/root'
pkg_config_libdir = '$libraries/pkgconfig'
[built-in options]
c_args = ['-idirafter', '$build/root/usr/include', '-idirafter', '$build/root/usr/include/aarch64-linux-gnu']
c_link_args = ['-L$libraries', '-Wl,-rpath-link,$search']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
[ -f "$build/out/build.ninja" ] || meson setup "$build/out" --cross-file "$build/cross.ini" -Dtests=enabled >/dev/null
meson test -C "$build/out" --print-errorlogs test_tiers test_recordings
