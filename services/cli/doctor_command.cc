#include "services/cli/doctor_command.h"

#include <algorithm>
#include <iostream>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "core/status_macros.h"
#include "ops/base/gemm.h"
#include "ops/check/kernel_check.h"
#include "ops/check/machine_report.h"
#include "services/cli/flags.h"

namespace lockstep {
namespace {

// A column of the table.
struct Subject {
  std::string name;
  ops::Device* device = nullptr;
  std::unique_ptr<ops::Stream> stream;
};

absl::Status AddSubject(std::string_view device_name, int gpu,
                        std::vector<Subject>& subjects) {
  ASSIGN_OR_RETURN(ops::Device* const device,
                   ops::FindDevice(device_name, gpu));
  // More than one thread, so that the CPU's kernels share out their work.
  ASSIGN_OR_RETURN(std::unique_ptr<ops::Stream> stream, device->NewStream(2));
  subjects.push_back({device->type() == ops::DeviceType::kCpu
                          ? device->kind()
                          : absl::StrFormat("GPU %d", gpu),
                      device, std::move(stream)});
  return absl::OkStatus();
}

// The GPUs of --gpus, or else what --device finds: the CPU or each usable GPU.
absl::StatusOr<std::vector<Subject>> SubjectsFromFlags() {
  const std::string device = absl::GetFlag(FLAGS_device);
  ASSIGN_OR_RETURN(const std::vector<int> gpus, GpusFromFlags());
  std::vector<Subject> subjects;
  if (!gpus.empty()) {
    if (device != "auto" && device != "cuda") {
      return Invalid("--gpus is for GPUs, but --device is %s", device);
    }
    for (const int gpu : gpus) {
      RETURN_IF_ERROR(WithContext(AddSubject("cuda", gpu, subjects), "--gpus"));
    }
    return subjects;
  }
  RETURN_IF_ERROR(
      WithContext(AddSubject(device, 0, subjects), "--device " + device));
  if (subjects.front().device->type() == ops::DeviceType::kCpu) return subjects;
  for (int gpu = 1;; ++gpu) {
    const absl::Status status = AddSubject("cuda", gpu, subjects);
    if (absl::IsOutOfRange(status)) return subjects;
    // The report has said which GPUs are too old.
    if (!absl::IsFailedPrecondition(status)) RETURN_IF_ERROR(status);
  }
}

// Prints a row as soon as its checks have run.
class CheckTable {
 public:
  // Its columns are wide enough for `checks`.
  CheckTable(std::vector<Subject> subjects,
             std::span<const ops::KernelCheck> checks)
      : subjects_(std::move(subjects)) {
    for (const ops::KernelCheck& check : checks) {
      kernel_width_ = std::max(kernel_width_, check.kernel.size());
      variant_width_ = std::max(variant_width_, check.variant.size());
    }
    std::vector<std::string> names;
    names.reserve(subjects_.size());
    for (const Subject& subject : subjects_) names.push_back(subject.name);
    PrintRow("kernel", "case", names);
  }

  void Run(const ops::KernelCheck& check, const ops::Config& config) {
    std::vector<std::string> cells;
    cells.reserve(subjects_.size());
    for (const Subject& subject : subjects_) {
      cells.push_back(RunOn(subject, check, config));
    }
    PrintRow(check.kernel, check.variant, cells);
  }

  absl::Status Conclude() const {
    std::cout << "\n";
    for (const std::string& why : absences_) {
      std::cout << "Absent, so Lockstep's own kernel runs: " << why << "\n";
    }
    for (const std::string& failure : failures_) std::cout << failure << "\n";
    if (failures_.empty()) std::cout << "All " << run_ << " checks passed.\n";
    std::cout.flush();
    if (failures_.empty()) return absl::OkStatus();
    return Error(absl::StatusCode::kInternal, "%d of %d checks failed",
                 failures_.size(), run_);
  }

 private:
  void PrintRow(std::string_view kernel, std::string_view variant,
                const std::vector<std::string>& cells) const {
    std::string row = absl::StrFormat("  %-*s  %-*s  ", kernel_width_, kernel,
                                      variant_width_, variant);
    for (const std::string& cell : cells) {
      absl::StrAppendFormat(&row, "%-10s", cell);
    }
    absl::StripTrailingAsciiWhitespace(&row);
    std::cout << row << "\n" << std::flush;
  }

  std::string RunOn(const Subject& subject, const ops::KernelCheck& check,
                    const ops::Config& config) {
    const absl::StatusOr<float> difference =
        ops::RunCheck(check, *subject.device, *subject.stream, config);
    if (config.implementation_index == ops::kVendorSlot &&
        (absl::IsFailedPrecondition(difference.status()) ||
         absl::IsUnimplemented(difference.status()))) {
      absences_.emplace(difference.status().message());
      return "absent";
    }
    ++run_;
    if (difference.ok()) {
      return *difference == 0 ? "ok 0"
                              : absl::StrFormat("ok %.0e", *difference);
    }
    failures_.push_back(absl::StrFormat("%s (%s) on %s: %s", check.kernel,
                                        check.variant, subject.name,
                                        difference.status().message()));
    return "FAILED";
  }

  const std::vector<Subject> subjects_;
  size_t kernel_width_ = 0;
  size_t variant_width_ = 0;
  int run_ = 0;
  std::set<std::string> absences_;
  std::vector<std::string> failures_;
};

}  // namespace

absl::Status RunDoctor() {
  std::cout << "This machine\n";
  for (const auto& [subject, text] : ops::MachineReport()) {
    std::cout << absl::StrFormat("  %-15s%s\n", subject, text);
  }
  std::cout << "\n" << std::flush;

  ASSIGN_OR_RETURN(std::vector<Subject> subjects, SubjectsFromFlags());
  std::cout << "Each kernel's largest difference from the reference, as a "
               "share of the largest result\n";
  const ops::DeviceType type = subjects.front().device->type();
  const std::vector<ops::KernelCheck> checks = ops::KernelChecks(type);
  CheckTable table(std::move(subjects), checks);
  for (const ops::KernelCheck& check : checks) table.Run(check, {});
  if (type == ops::DeviceType::kCuda) {
    for (const ops::KernelCheck& check : ops::VendorChecks()) {
      table.Run(check, {ops::kVendorSlot});
    }
  }
  return table.Conclude();
}

}  // namespace lockstep
