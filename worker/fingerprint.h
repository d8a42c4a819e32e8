#ifndef LOCKSTEP_WORKER_FINGERPRINT_H_
#define LOCKSTEP_WORKER_FINGERPRINT_H_

#include <string>

#include "absl/status/statusor.h"
#include "models/model.h"
#include "models/model_folder.h"

namespace lockstep {

// A short hash of all that decides which tokens a request gets: the build, the
// kind of processor, the numerics, the config, the weights and their format,
// the text files, the cache's type and the context. Batch limits, threads and
// ranks are not among them.
absl::StatusOr<std::string> Fingerprint(const ModelFolder& model,
                                        const Placement& placement,
                                        ops::DType cache_dtype);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_FINGERPRINT_H_
