#ifndef LOCKSTEP_SERVICES_BACKENDS_GPU_FILES_H_
#define LOCKSTEP_SERVICES_BACKENDS_GPU_FILES_H_

#include <filesystem>

namespace lockstep {

// Whether `dev` holds the device files of an NVIDIA GPU that `visible_devices`,
// the value of CUDA_VISIBLE_DEVICES or null, does not hide. That takes no
// driver, but cannot tell whether the GPU and the driver are new enough.
bool HasGpuFiles(const std::filesystem::path& dev, const char* visible_devices);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_GPU_FILES_H_
