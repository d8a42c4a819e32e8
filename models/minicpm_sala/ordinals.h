#ifndef LOCKSTEP_MODELS_MINICPM_SALA_ORDINALS_H_
#define LOCKSTEP_MODELS_MINICPM_SALA_ORDINALS_H_

#include <cstdint>
#include <numeric>
#include <vector>

namespace lockstep::models::minicpm_sala {

// 0, 1, 2 and so on, for an operator's map that moves nothing.
inline std::vector<int32_t> Ordinals(int64_t count) {
  std::vector<int32_t> ordinals(count);
  std::iota(ordinals.begin(), ordinals.end(), 0);
  return ordinals;
}

}  // namespace lockstep::models::minicpm_sala

#endif  // LOCKSTEP_MODELS_MINICPM_SALA_ORDINALS_H_
