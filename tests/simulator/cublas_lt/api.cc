// Stands in for libcublasLt, as far as Lockstep uses it.
//
// It reads LOCKSTEP_SIMULATED_CUBLAS_LT at each call:
//
//   (unset)       sums that are longer than D's columns are split in two, and
//                 the others have the bits of Lockstep's own kernels
//   split         every sum is split
//   split-last    only those of D's last column are
//   wrong         each sum lacks a term
//   unsupported   no product is supported
//   broken        cublasLtCreate fails

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string_view>

#include "tests/simulator/cublas_lt/arithmetic.h"
#include "tests/simulator/runtime/handles.h"
#include "tests/simulator/stream_work.h"

#define RETURN_IF_REFUSED(expr)                                             \
  do {                                                                      \
    if (const cublasStatus_t status = (expr); status != kOk) return status; \
  } while (false)

namespace lockstep::simulator::cublas_lt {
namespace {

constexpr cublasStatus_t kOk = CUBLAS_STATUS_SUCCESS;
constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

constexpr uint32_t kDefaultAlignment = 256;
constexpr uint32_t kWidestLoad = 16;

// Of A, B, C and D.
template <typename T>
using Four = std::array<T, 4>;

struct Operation {
  int32_t on_a = CUBLAS_OP_N;
  int32_t on_b = CUBLAS_OP_N;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  Four<uint32_t> alignments = {kDefaultAlignment, kDefaultAlignment,
                               kDefaultAlignment, kDefaultAlignment};
};

// It needs all the alignment that the heuristic was promised, or saw.
struct Algorithm {
  static constexpr uint64_t kMark = 0x616C676F7269746D;

  uint64_t mark;
  Four<uint32_t> address_alignments;
  Four<uint32_t> stride_alignments;
  cudaDataType input_type;
  cudaDataType output_type;
  int64_t first_split_column;
  uint64_t workspace_bytes;
};
static_assert(sizeof(Algorithm) == sizeof(cublasLtMatmulAlgo_t));

struct Library {
  std::mutex mutex;
  Handles<cublasLtHandle_t, int> gpus;
  Handles<cublasLtMatmulDesc_t, Operation> operations;
  Handles<cublasLtMatrixLayout_t, Layout> layouts;
  Handles<cublasLtMatmulPreference_t, Preference> preferences;
};

Library& TheLibrary() {
  static auto& library = *new Library;
  return library;
}

template <typename Body>
cublasStatus_t Call(Body body) {
  const std::lock_guard lock(TheLibrary().mutex);
  return body(TheLibrary());
}

bool BehaviorIs(std::string_view name) {
  const char* const behavior = std::getenv("LOCKSTEP_SIMULATED_CUBLAS_LT");
  return behavior != nullptr && behavior == name;
}

cublasStatus_t Refuse(cublasStatus_t status, const char* why) {
  std::fprintf(stderr, "simulated cuBLASLt: %s\n", why);
  return status;
}

template <typename Handle, typename Object>
cublasStatus_t Create(Handles<Handle, Object> Library::* kind, Handle* out,
                      const Object& object) {
  if (out == nullptr) return Refuse(kInvalid, "the result's pointer is null");
  return Call([&](Library& library) {
    *out = (library.*kind).Add(std::make_shared<Object>(object));
    return kOk;
  });
}

template <typename Handle, typename Object>
cublasStatus_t Destroy(Handles<Handle, Object> Library::* kind, Handle handle) {
  return Call([&](Library& library) {
    return (library.*kind).Remove(handle)
               ? kOk
               : Refuse(kInvalid, "what is destroyed is not alive");
  });
}

template <typename T>
cublasStatus_t Set(T& attribute, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof(T)) {
    return Refuse(kInvalid, "an attribute's value has the wrong size");
  }
  std::memcpy(&attribute, value, bytes);
  return kOk;
}

cublasStatus_t CheckHandle(const Library& library, cublasLtHandle_t handle) {
  const std::shared_ptr<int> gpu = library.gpus.Find(handle);
  if (gpu == nullptr) return Refuse(CUBLAS_STATUS_NOT_INITIALIZED, "no handle");
  int current = 0;
  if (cudaGetDevice(&current) == cudaSuccess && current == *gpu) return kOk;
  return Refuse(CUBLAS_STATUS_EXECUTION_FAILED, "the handle is another GPU's");
}

Four<Matrix*> MatricesOf(Product& product) {
  return {&product.a, &product.b, &product.c, &product.d};
}

int64_t RowsOf(const Matrix& matrix) {
  return matrix.transposed ? matrix.layout.columns : matrix.layout.rows;
}

int64_t ColumnsOf(const Matrix& matrix) {
  return matrix.transposed ? matrix.layout.rows : matrix.layout.columns;
}

cublasStatus_t CheckShapesAndTypes(const Product& product) {
  const Layout& c = product.c.layout;
  const Layout& d = product.d.layout;
  if (RowsOf(product.a) != d.rows || ColumnsOf(product.b) != d.columns ||
      ColumnsOf(product.a) != RowsOf(product.b) || c.rows != d.rows ||
      c.columns != d.columns) {
    return Refuse(kInvalid, "the shapes do not make a product");
  }
  const cudaDataType input = product.a.layout.type;
  if (product.b.layout.type != input || c.type != d.type ||
      (d.type != CUDA_R_32F && d.type != input)) {
    return Refuse(kUnsupported, "the types do not go together");
  }
  if ((input != CUDA_R_32F && input != CUDA_R_16BF && input != CUDA_R_16F) ||
      d.type == CUDA_R_16F) {
    return Refuse(kUnsupported, "the types are not simulated");
  }
  return kOk;
}

// Fills in the layouts of `product`.
cublasStatus_t Describe(const Library& library, cublasLtMatmulDesc_t descriptor,
                        const Four<cublasLtMatrixLayout_t>& layouts,
                        Product& product) {
  const auto operation = library.operations.Find(descriptor);
  if (operation == nullptr) return Refuse(kInvalid, "no such descriptor");
  product.a.transposed = operation->on_a != CUBLAS_OP_N;
  product.b.transposed = operation->on_b != CUBLAS_OP_N;
  for (size_t i = 0; i < layouts.size(); ++i) {
    const auto layout = library.layouts.Find(layouts[i]);
    if (layout == nullptr) return Refuse(kInvalid, "no such layout");
    if (layout->rows <= 0 || layout->columns <= 0) {
      return Refuse(kInvalid, "a matrix is empty");
    }
    if (layout->stride < layout->rows) {
      return Refuse(kInvalid, "a leading dimension is less than the rows");
    }
    MatricesOf(product)[i]->layout = *layout;
  }
  return CheckShapesAndTypes(product);
}

// Up to `most`, which is a power of two.
uint32_t AlignmentOf(uint64_t bytes, uint32_t most) {
  return uint32_t{1} << std::countr_zero(bytes | most);
}

Algorithm Choose(Product& product, const Preference& preference) {
  const Layout& d = product.d.layout;
  Algorithm algorithm = {.mark = Algorithm::kMark,
                         .address_alignments = preference.alignments,
                         .input_type = product.a.layout.type,
                         .output_type = d.type,
                         .first_split_column = INT64_MAX};
  for (size_t i = 0; i < preference.alignments.size(); ++i) {
    const Layout& layout = MatricesOf(product)[i]->layout;
    algorithm.stride_alignments[i] =
        AlignmentOf(layout.stride * layout.element_bytes(),
                    std::min(preference.alignments[i], kWidestLoad));
  }
  const bool only_last = BehaviorIs("split-last");
  const uint64_t partial_sums = d.rows * d.columns * sizeof(float);
  if ((only_last || BehaviorIs("split") || RowsOf(product.b) > d.rows) &&
      partial_sums <= preference.workspace_bytes) {
    algorithm.first_split_column = only_last ? d.columns - 1 : 0;
    algorithm.workspace_bytes = partial_sums;
  }
  return algorithm;
}

cublasStatus_t CheckMatrices(Product& product, const Algorithm& algorithm) {
  if (product.a.layout.type != algorithm.input_type ||
      product.d.layout.type != algorithm.output_type) {
    return Refuse(kUnsupported, "the algorithm is for other types");
  }
  if (product.c.device_address == product.d.device_address &&
      product.c.layout != product.d.layout) {
    return Refuse(kInvalid, "C is D, but their layouts differ");
  }
  for (size_t i = 0; i < algorithm.address_alignments.size(); ++i) {
    const Matrix& matrix = *MatricesOf(product)[i];
    const auto address = reinterpret_cast<uintptr_t>(matrix.device_address);
    if (address == 0 && (&matrix != &product.c || product.beta != 0)) {
      return Refuse(kInvalid, "a matrix is null");
    }
    const int64_t stride = matrix.layout.stride * matrix.layout.element_bytes();
    if (address % algorithm.address_alignments[i] != 0 ||
        stride % algorithm.stride_alignments[i] != 0) {
      return Refuse(kUnsupported, "the algorithm needs more alignment");
    }
  }
  return kOk;
}

cublasStatus_t CheckWorkspace(const void* workspace, size_t bytes,
                              const Algorithm& algorithm) {
  if (bytes < algorithm.workspace_bytes ||
      (bytes > 0 && workspace == nullptr)) {
    return Refuse(kInvalid, "the workspace is too small");
  }
  if (reinterpret_cast<uintptr_t>(workspace) % kDefaultAlignment != 0) {
    return Refuse(kInvalid, "the workspace is not aligned to 256 bytes");
  }
  return kOk;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

size_t cublasLtGetVersion() {
  return CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100 + CUBLAS_VER_PATCH;
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  switch (status) {
    case kOk:
      return "CUBLAS_STATUS_SUCCESS";
    case kInvalid:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case kUnsupported:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
      return "a status that is not simulated";
  }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  int gpu = 0;
  void* memory = nullptr;
  // Like the real one it allocates, which a capture forbids.
  if (BehaviorIs("broken") || cudaGetDevice(&gpu) != cudaSuccess ||
      cudaMalloc(&memory, 1) != cudaSuccess ||
      cudaFree(memory) != cudaSuccess) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  return Create(&Library::gpus, handle, gpu);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* descriptor,
                                        cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  if (compute_type != CUBLAS_COMPUTE_32F || scale_type != CUDA_R_32F) {
    return Refuse(kUnsupported, "only sums in f32 are simulated");
  }
  return Create(&Library::operations, descriptor, Operation());
}

cublasStatus_t cublasLtMatmulDescSetAttribute(
    cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t name,
    const void* value, size_t bytes) {
  return Call([&](Library& library) {
    const auto operation = library.operations.Find(descriptor);
    if (operation == nullptr) return Refuse(kInvalid, "no such descriptor");
    if (name == CUBLASLT_MATMUL_DESC_TRANSA) {
      return Set(operation->on_a, value, bytes);
    }
    if (name == CUBLASLT_MATMUL_DESC_TRANSB) {
      return Set(operation->on_b, value, bytes);
    }
    return Refuse(kInvalid, "the attribute is not simulated");
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
  return Destroy(&Library::operations, descriptor);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t stride) {
  return Create(&Library::layouts, layout,
                Layout{type, static_cast<int64_t>(rows),
                       static_cast<int64_t>(columns), stride});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy(&Library::layouts, layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(
    cublasLtMatmulPreference_t* preference) {
  return Create(&Library::preferences, preference, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(
    cublasLtMatmulPreference_t handle,
    cublasLtMatmulPreferenceAttributes_t name, const void* value,
    size_t bytes) {
  return Call([&](Library& library) {
    const auto preference = library.preferences.Find(handle);
    if (preference == nullptr) return Refuse(kInvalid, "no such preference");
    if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
      return Set(preference->workspace_bytes, value, bytes);
    }
    if (name < CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES ||
        name > CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) {
      return Refuse(kInvalid, "the attribute is not simulated");
    }
    uint32_t alignment = 0;
    RETURN_IF_REFUSED(Set(alignment, value, bytes));
    if (!std::has_single_bit(alignment)) {
      return Refuse(kInvalid, "an alignment is not a power of two");
    }
    preference->alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] =
        alignment;
    return kOk;
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(
    cublasLtMatmulPreference_t preference) {
  return Destroy(&Library::preferences, preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
    cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t* results, int* found) {
  return Call([&](Library& library) {
    RETURN_IF_REFUSED(CheckHandle(library, handle));
    const auto preferred = library.preferences.Find(preference);
    if (preferred == nullptr) return Refuse(kInvalid, "no such preference");
    if (wanted <= 0 || results == nullptr || found == nullptr) {
      return Refuse(kInvalid, "there is no room for a result");
    }
    *found = 0;
    Product product;
    RETURN_IF_REFUSED(Describe(library, operation, {a, b, c, d}, product));
    if (BehaviorIs("unsupported")) return kUnsupported;
    const Algorithm algorithm = Choose(product, *preferred);
    results[(*found)++] = {
        .algo = std::bit_cast<cublasLtMatmulAlgo_t>(algorithm),
        .workspaceSize = algorithm.workspace_bytes,
        .state = kOk};
    return kOk;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle,
                              cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algo, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  Product product = {.a = {.device_address = a},
                     .b = {.device_address = b},
                     .c = {.device_address = c},
                     .d = {.device_address = d},
                     .drops_first_term = BehaviorIs("wrong")};
  RETURN_IF_REFUSED(Call([&](Library& library) {
    RETURN_IF_REFUSED(CheckHandle(library, handle));
    return Describe(library, operation,
                    {a_layout, b_layout, c_layout, d_layout}, product);
  }));
  RETURN_IF_REFUSED(Set(product.alpha, alpha, sizeof(float)));
  RETURN_IF_REFUSED(Set(product.beta, beta, sizeof(float)));
  if (algo == nullptr || algo->data[0] != Algorithm::kMark) {
    return Refuse(kInvalid, "the algorithm is not from the heuristic");
  }
  const auto algorithm = std::bit_cast<Algorithm>(*algo);
  RETURN_IF_REFUSED(CheckMatrices(product, algorithm));
  RETURN_IF_REFUSED(CheckWorkspace(workspace, workspace_bytes, algorithm));
  if (BehaviorIs("unsupported")) return kUnsupported;

  const auto floats = static_cast<int64_t>(workspace_bytes / sizeof(float));
  product.workspace = {{CUDA_R_32F, floats, 1, floats}, workspace};
  product.first_split_column = algorithm.first_split_column;
  const cudaError_t queued = Enqueue(stream, [product] {
    Compute(product);
    return true;
  });
  return queued == cudaSuccess ? kOk : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace lockstep::simulator::cublas_lt
