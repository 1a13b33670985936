"""Tells the code that a user can change from that of runtimes, frameworks and the system."""

import re

_LIBRARY_SOURCE = re.compile(
    r"^<|^/usr/(?:local/)?(?:include|lib|lib64|share)/|/(?:site|dist)-packages/"
    r"|/lib/python\d[\d.t]*/|/include/(?:c\+\+|thrust|cub|cuda|hip|rocprim|ATen|c10|torch|Kokkos)"
    r"|/(?:cuda|rocm)(?:-[\d.]+)?/(?:.*/)?include/|/nvidia/.*/include/|cudafe\d*\.stub\.c$"
)
_LIBRARY_FILE = re.compile(
    r"^/(?:usr/(?:local/)?)?lib(?:64)?/|/(?:site|dist)-packages/|/lib-dynload/"
    r"|/(?:cuda|rocm)(?:-[\d.]+)?/(?:.*/)?lib(?:64)?/|/python[\d.t]*$"
    r"|/lib(?:longpole|python|cuda|cupti|cublas|cudnn|cufft|cusolver|cusparse|nccl|rccl|amdhip"
    r"|hsa|roc|hip|torch|c10|mpi|open-|omp|gomp|kokkos|stdc\+\+|c\.so)[^/]*$"
)
# A static runtime, and the stubs that compilers write for a launch, lie in the program itself.
_RUNTIME_FUNCTION = re.compile(
    r"_*(?:cuda[A-Z]|cudart|libcudart|hip[A-Z]|P?MPI_|device_stub|start$)"
    r"|.*\b(?:std|thrust|cub|Kokkos|RAJA|at|c10)::"
)


def is_library_source(file: str) -> bool:
    return bool(_LIBRARY_SOURCE.search(file))


def is_library_code(binary: str, function: str) -> bool:
    return bool(_LIBRARY_FILE.search(binary) or _RUNTIME_FUNCTION.match(function.partition("<")[0]))
