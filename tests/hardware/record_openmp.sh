#!/usr/bin/env bash
# Records examples/openmp/offload.c on an NVIDIA GPU.
#   record_openmp.sh BUILT OUTPUT
# BUILT holds the program, built by clang 19 with --offload-arch, and LLVM's libraries that it needs.
# Build with CUDA 12's ptxas and nvlink: LLVM 19 finds no compatible image among those of CUDA 13.
set -euo pipefail
built=$(realpath "$1")
links=$(mktemp -d)
trap 'rm -r "$links"' EXIT
# LLVM opens the driver by a name that only development packages provide.
driver=$(python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")
print(next(line.split()[-1] for line in open("/proc/self/maps") if "/libcuda.so" in line))')
ln -s "$driver" "$links/libcuda.so"
export LD_LIBRARY_PATH=$built:$links${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} OMP_TARGET_OFFLOAD=mandatory

mkdir -p "$2"
if ! "$built/offload" 4194304 20000 | tee "$2/untraced.json"; then
  ldd "$built/offload"
  LIBOMPTARGET_INFO=-1 "$built/offload" 1024 1 2>&1 | head -40
  exit 1
fi
python -m longpole record --no-report -o "$2/offload" -- "$built/offload" 4194304 20000 |
  tee "$2/counts.json"
