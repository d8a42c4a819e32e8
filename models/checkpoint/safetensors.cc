#include "models/checkpoint/safetensors.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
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

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  explicit SafetensorsCheckpoint(fs::path folder)
      : folder_(std::move(folder)) {}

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
    const auto found = Find(name);
    if (found == tensors_.end()) {
      return Error(absl::StatusCode::kNotFound,
                   "%s: the checkpoint has no tensor `%s`; check that "
                   "config.json belongs to these weights",
                   folder_.native(), name);
    }
    opened_.insert(found->first);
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

  bool Has(const std::string& name) const override {
    return Find(name) != tensors_.end();
  }

  absl::StatusOr<bool> Tie(const std::string& embedding,
                           const std::string& head) override {
    const auto stored_head = Find(head);
    if (stored_head == tensors_.end()) return true;
    const auto stored_embedding = Find(embedding);
    if (stored_embedding == tensors_.end()) {
      tensors_[embedding] = stored_head->second;
    } else {
      ASSIGN_OR_RETURN(const auto first, Sample(stored_embedding->second));
      ASSIGN_OR_RETURN(const auto second, Sample(stored_head->second));
      if (first != second) return false;
    }
    tensors_.erase(stored_head);
    return true;
  }

  std::vector<std::string> UnusedTensors() const override {
    std::vector<std::string> unused;
    for (const auto& [name, location] : tensors_) {
      // Older versions of transformers saved these, which are not trained.
      const bool is_buffer = name.ends_with(".inv_freq") ||
                             name.ends_with(".attn.bias") ||
                             name.ends_with(".attn.masked_bias");
      // A head that predicts several tokens is no part of the model proper.
      const bool is_draft = name.starts_with("mtp.");
      if (!is_buffer && !is_draft && !opened_.contains(name)) {
        unused.push_back(name);
      }
    }
    return unused;
  }

  absl::StatusOr<std::string> Identity() const override {
    // Each sample is some scattered reads, and experts come in tens of
    // thousands. The stride does not keep step with their three matrices.
    constexpr size_t kMaxSmallSamples = 2048;
    constexpr int64_t kLargeBytes = int64_t{8} << 20;
    const size_t stride = tensors_.size() / kMaxSmallSamples * 3 + 1;
    std::string identity;
    for (size_t index = 0; const auto& [name, location] : tensors_) {
      absl::StrAppend(&identity, name, " ");
      if (index++ % stride != 0 && location.entry->bytes < kLargeBytes)
        continue;
      ASSIGN_OR_RETURN(const std::string sample, Sample(location));
      identity += sample;
    }
    return identity;
  }

 private:
  struct Location {
    const SafetensorsFile* file;
    const SafetensorsFile::Entry* entry;
  };
  using Tensors = std::map<std::string, Location>;

  Tensors::const_iterator Find(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found != tensors_.end() || std::ranges::count(name, '.') < 2) {
      return found;
    }
    // A checkpoint saved without its head drops the first part of each name.
    return tensors_.find(name.substr(name.find('.') + 1));
  }

  // Reading all the data would take as long as loading it. Training changes
  // nearly every value, or else the last rows, which belong to added tokens.
  static absl::StatusOr<std::string> Sample(const Location& location) {
    constexpr int64_t kGaps = 4;
    const auto& [file, entry] = location;
    std::string sample = absl::StrCat(entry->dtype, " ", entry->bytes, " ");
    std::string piece(std::min<int64_t>(128, entry->bytes), '\0');
    for (int64_t i = 0; i <= kGaps; ++i) {
      const int64_t offset = (entry->bytes - std::ssize(piece)) * i / kGaps;
      RETURN_IF_ERROR(file->Read(entry->offset + offset,
                                 std::as_writable_bytes(std::span(piece))));
      sample += piece;
    }
    return sample;
  }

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
  Tensors tensors_;
  mutable std::set<std::string> opened_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenSafetensors(
    const fs::path& folder) {
  auto checkpoint = std::make_unique<SafetensorsCheckpoint>(folder);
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
