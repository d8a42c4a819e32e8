# The CUDA device, its operators and its collectives. It leaves the runtime's
# symbols open: a program adds CUDA::cudart_static, or the tests' stand-in.
lockstep_glob_operators(sources *.cc)
lockstep_library(cuda REGISTERS
  SOURCES ${sources} kernels/*.cu
  PUBLIC lockstep_ops lockstep_cuda_headers
  PRIVATE ${CMAKE_DL_LIBS})
