#include "models/checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/json.h"
#include "core/status_macros.h"
#include "models/checkpoint/safetensors_file.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";

std::optional<ops::DType> ParseDType(const std::string& name) {
  if (name == "BF16") return ops::DType::kBf16;
  if (name == "F16") return ops::DType::kF16;
  if (name == "F32") return ops::DType::kF32;
  return std::nullopt;
}

class FileTensor final : public StoredTensor {
 public:
  FileTensor(const SafetensorsFile& file, int64_t offset, ops::DType dtype)
      : file_(file), offset_(offset), dtype_(dtype) {}

  ops::DType dtype() const override { return dtype_; }

  absl::Status Read(int64_t first_element,
                    std::span<std::byte> out) const override {
    return file_.Read(offset_ + first_element * SizeOf(dtype_), out);
  }

 private:
  const SafetensorsFile& file_;
  const int64_t offset_;
  const ops::DType dtype_;
};

class Checkpoint final : public WeightSource {
 public:
  explicit Checkpoint(fs::path folder) : folder_(std::move(folder)) {}

  absl::Status AddSingleFile() {
    ASSIGN_OR_RETURN(const SafetensorsFile* file, OpenFile(kSingleFile));
    for (const auto& [name, entry] : file->entries()) {
      tensors_[name] = {file, &entry};
    }
    return absl::OkStatus();
  }

  absl::Status AddShards() {
    const fs::path path = folder_ / kIndexFile;
    ASSIGN_OR_RETURN(const nlohmann::json index, ReadJsonObject(path));
    const auto map = index.find("weight_map");
    if (map == index.end() || !map->is_object()) {
      return Invalid("%s: `weight_map` must be an object", path.native());
    }
    for (const auto& [name, value] : map->items()) {
      const fs::path shard = value.is_string() ? value.get<std::string>() : "";
      if (shard.empty() || shard != shard.filename()) {
        return Invalid("%s: `%s` must map to a file in the same folder",
                       path.native(), name);
      }
      ASSIGN_OR_RETURN(const SafetensorsFile* file, OpenFile(shard));
      const auto entry = file->entries().find(name);
      if (entry == file->entries().end()) {
        return Invalid(
            "%s lacks the tensor `%s` that %s places there; "
            "download both again",
            file->path(), name, kIndexFile);
      }
      tensors_[name] = {file, &entry->second};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<StoredTensor>> Open(
      const std::string& name,
      const std::vector<int64_t>& shape) const override {
    auto found = tensors_.find(name);
    // A checkpoint saved without its head drops the first part of each name.
    if (found == tensors_.end() && std::ranges::count(name, '.') > 1) {
      found = tensors_.find(name.substr(name.find('.') + 1));
    }
    if (found == tensors_.end()) {
      return Error(absl::StatusCode::kNotFound,
                   "%s: the checkpoint has no tensor `%s`; check that "
                   "config.json belongs to these weights",
                   folder_.native(), name);
    }
    const auto& [file, entry] = found->second;
    const std::optional<ops::DType> dtype = ParseDType(entry->dtype);
    if (!dtype) {
      return Invalid(
          "%s: the tensor `%s` is %s; use a BF16, F16 or F32 "
          "checkpoint",
          file->path(), name, entry->dtype);
    }
    if (entry->shape != shape) {
      return Invalid(
          "%s: the tensor `%s` has the shape [%s], but config.json implies "
          "[%s]; check that it belongs to these weights",
          file->path(), name, absl::StrJoin(entry->shape, ", "),
          absl::StrJoin(shape, ", "));
    }
    int64_t bytes = SizeOf(*dtype);
    for (const int64_t size : shape) bytes *= size;
    if (entry->bytes != bytes) {
      return Error(absl::StatusCode::kDataLoss,
                   "%s: the tensor `%s` has %d bytes, but its shape needs %d; "
                   "download the file again",
                   file->path(), name, entry->bytes, bytes);
    }
    return std::make_unique<FileTensor>(*file, entry->offset, *dtype);
  }

  // Hashing all the data would take as long as loading it. Training changes
  // nearly every value, so a sample of each tensor tells two models apart.
  absl::StatusOr<std::string> Identity() const override {
    constexpr int64_t kSampleBytes = 256;
    std::string identity;
    for (const auto& [name, location] : tensors_) {
      const auto& [file, entry] = location;
      std::string sample(std::min(kSampleBytes, entry->bytes), '\0');
      const int64_t middle = (entry->bytes - std::ssize(sample)) / 2;
      RETURN_IF_ERROR(file->Read(entry->offset + middle,
                                 std::as_writable_bytes(std::span(sample))));
      absl::StrAppendFormat(&identity, "%s %s %d %s", name, entry->dtype,
                            entry->bytes, sample);
    }
    return identity;
  }

 private:
  struct Location {
    const SafetensorsFile* file;
    const SafetensorsFile::Entry* entry;
  };

  absl::StatusOr<const SafetensorsFile*> OpenFile(const std::string& name) {
    if (!files_.contains(name)) {
      absl::StatusOr<SafetensorsFile> file =
          SafetensorsFile::Open(folder_ / name);
      if (absl::IsNotFound(file.status())) {
        return Error(absl::StatusCode::kNotFound,
                     "%s is missing, but %s lists it; download it",
                     (folder_ / name).native(), kIndexFile);
      }
      RETURN_IF_ERROR(file.status());
      files_.emplace(name, *std::move(file));
    }
    return &files_.at(name);
  }

  const fs::path folder_;
  std::map<std::string, SafetensorsFile> files_;
  std::map<std::string, Location> tensors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WeightSource>> OpenSafetensors(
    const fs::path& folder) {
  auto checkpoint = std::make_unique<Checkpoint>(folder);
  std::error_code ignored;
  if (fs::exists(folder / kSingleFile, ignored)) {
    RETURN_IF_ERROR(checkpoint->AddSingleFile());
  } else if (fs::exists(folder / kIndexFile, ignored)) {
    RETURN_IF_ERROR(checkpoint->AddShards());
  } else {
    return Error(absl::StatusCode::kNotFound,
                 "%s has neither %s nor %s; save the weights as safetensors, "
                 "or pass --random-weights",
                 folder.native(), kSingleFile, kIndexFile);
  }
  return checkpoint;
}

}  // namespace lockstep
