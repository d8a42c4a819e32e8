#include "worker/device_choice.h"

#include "core/logging.h"
#include "core/status_macros.h"
#include "ops/check/quick_check.h"

namespace lockstep {

absl::StatusOr<ops::Device*> OpenDevice(const EngineOptions& options) {
  absl::StatusOr<ops::Device*> device =
      ops::FindDevice(options.device, options.gpu);
  const absl::Status& status = device.status();
  if (absl::IsOutOfRange(status)) {
    return Error(status.code(),
                 "%s; each rank needs a GPU, so lower --tp or --replicas, or "
                 "say which with --gpus",
                 status.message());
  }
  if (!status.ok() && options.device != "cpu") {
    return Error(status.code(),
                 "--device %s: %s; use --device cpu to run without a GPU",
                 options.device, status.message());
  }
  RETURN_IF_ERROR(status);
  if (options.device == "auto" && options.gpu == 0 &&
      (*device)->type() == ops::DeviceType::kCpu) {
    LogInfo("using the CPU: %s", ops::FindDevice("cuda").status().message());
  }
  const absl::Status checked = ops::QuickCheck(**device);
  if (absl::IsResourceExhausted(checked) &&
      (*device)->type() != ops::DeviceType::kCpu) {
    return Error(checked.code(),
                 "%s; something else fills GPU %d, so choose another with "
                 "--gpus",
                 checked.message(), options.gpu);
  }
  RETURN_IF_ERROR(checked);
  return device;
}

EngineOptions WithDeviceDefaults(EngineOptions options,
                                 const ops::Device& device) {
  const auto fill = [&device](int& limit, int on_cpu, int on_gpu) {
    if (limit != 0) return;
    limit = device.type() == ops::DeviceType::kCpu ? on_cpu : on_gpu;
  };
  // A CPU is fastest while a step's activations stay in its L2 caches, and a
  // GPU needs far more rows to be busy.
  fill(options.max_prefill_tokens, 96, 2048);
  fill(options.max_interleaved_tokens, 64, 512);
  fill(options.max_running, 64, 256);
  return options;
}

absl::Status ExplainShortage(absl::Status status, const ops::Device& device) {
  if (!absl::IsResourceExhausted(status) ||
      device.type() == ops::DeviceType::kCpu) {
    return status;
  }
  return Error(status.code(),
               "%s; lower --gpu-memory-utilization to leave more free",
               status.message());
}

}  // namespace lockstep
