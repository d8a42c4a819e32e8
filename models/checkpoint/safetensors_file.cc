#include "models/checkpoint/safetensors_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <optional>

#include "core/json.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

std::optional<std::vector<int64_t>> Counts(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  const bool all_counts = std::ranges::all_of(*list, [](const json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() >> 56 == 0;
  });
  if (!all_counts) return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

std::optional<SafetensorsFile::Entry> ParseEntry(const json& entry,
                                                 int64_t data_start) {
  const auto dtype = entry.find("dtype");
  const auto shape = Counts(entry, "shape");
  const auto span = Counts(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string() || !shape || !span ||
      span->size() != 2 || span->front() > span->back()) {
    return std::nullopt;
  }
  return SafetensorsFile::Entry{.dtype = dtype->get<std::string>(),
                                .shape = *shape,
                                .offset = data_start + span->front(),
                                .bytes = span->back() - span->front()};
}

absl::Status Damaged(const std::string& path, const std::string& why) {
  return Error(absl::StatusCode::kDataLoss, "%s: %s; download it again", path,
               why);
}

absl::Status Truncated(const std::string& path, int64_t size, int64_t needed) {
  return Damaged(path, absl::StrFormat("the file is truncated: it has %d "
                                       "bytes and needs at least %d",
                                       size, needed));
}

}  // namespace

absl::StatusOr<SafetensorsFile> SafetensorsFile::Open(
    const std::filesystem::path& path) {
  SafetensorsFile file;
  file.path_ = path;
  file.file_ = FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info = {};
  if (!file.file_.valid() || fstat(file.file_.get(), &info) != 0) {
    return ErrnoError(file.path_);
  }
  RETURN_IF_ERROR(file.ReadHeader(info.st_size));
  return file;
}

absl::Status SafetensorsFile::ReadHeader(int64_t file_size) {
  uint64_t length = 0;
  RETURN_IF_ERROR(Read(0, std::as_writable_bytes(std::span(&length, 1))));
  if (std::memcmp(&length, "version ", sizeof(length)) == 0) {
    return Invalid("%s: this is a Git LFS pointer; run `git lfs pull`", path_);
  }
  if (length > kMaxHeaderBytes) return Damaged(path_, "not a safetensors file");
  const auto data_start = static_cast<int64_t>(sizeof(length) + length);
  if (data_start > file_size) return Truncated(path_, file_size, data_start);

  std::string text(length, '\0');
  RETURN_IF_ERROR(
      Read(sizeof(length), std::as_writable_bytes(std::span(text))));
  const absl::StatusOr<json> header = ParseJson(text);
  if (!header.ok() || !header->is_object()) {
    return Damaged(path_, "its header is not a JSON object");
  }
  int64_t end = data_start;
  for (const auto& [name, value] : header->items()) {
    if (name == "__metadata__") continue;
    const std::optional<Entry> entry = ParseEntry(value, data_start);
    if (!entry) return Damaged(path_, "the entry `" + name + "` is malformed");
    end = std::max(end, entry->offset + entry->bytes);
    entries_.emplace(name, *entry);
  }
  return end > file_size ? Truncated(path_, file_size, end) : absl::OkStatus();
}

absl::Status SafetensorsFile::Read(int64_t offset,
                                   std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(file_.get(), out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return ErrnoError(path_);
    if (count == 0) return Truncated(path_, offset, offset + std::ssize(out));
    offset += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace lockstep
