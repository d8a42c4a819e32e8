#include "worker/fingerprint.h"

#include <elf.h>
#include <link.h>
#include <openssl/sha.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

std::string Sha256(std::string_view data) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// Hashing each part by itself keeps their boundaries apart.
std::string Digests(std::initializer_list<std::string_view> parts) {
  std::string digests;
  for (const std::string_view part : parts) digests += Sha256(part);
  return digests;
}

// The ELF notes, with the linker's hash, of the program or the shared library
// that holds this code.
std::string BuildNotes() {
  std::string notes;
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t /*size*/, void* out) {
        const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
        const auto here =
            reinterpret_cast<uintptr_t>(&BuildNotes) - file->dlpi_addr;
        if (std::ranges::none_of(segments, [&](const auto& segment) {
              return segment.p_type == PT_LOAD &&
                     here - segment.p_vaddr < segment.p_memsz;
            })) {
          return 0;
        }
        for (const auto& segment : segments) {
          if (segment.p_type != PT_NOTE) continue;
          const uintptr_t address = file->dlpi_addr + segment.p_vaddr;
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          const auto* const start = reinterpret_cast<const char*>(address);
          static_cast<std::string*>(out)->append(start, segment.p_memsz);
        }
        return 1;
      },
      &notes);
  return notes;
}

std::string DescribeImageFormat(const ImageFormat& format) {
  return absl::StrCat(format.width, " ", format.height, " ",
                      static_cast<int>(format.filter), " ", format.tokens, " ",
                      format.open, " ", format.token, " ", format.close, " ",
                      format.margin);
}

}  // namespace

absl::StatusOr<std::string> Fingerprint(const ModelFolder& model,
                                        const Placement& placement,
                                        ops::DType cache_dtype) {
  constexpr size_t kBytes = 8;
  ASSIGN_OR_RETURN(const std::string weights, model.weights->Identity());
  const TextAssets& text = model.text_assets;
  std::string digests =
      Digests({BuildNotes(), placement.device->kind(),
               placement.fast_numerics ? "fast" : "exact",
               model.canonical_config, weights, text.tokenizer_json,
               text.tokenizer_config_json, text.special_tokens_map_json,
               text.chat_template_jinja, text.generation_config_json,
               Name(cache_dtype), std::to_string(placement.context)});
  if (placement.quantization) digests += Sha256(Name(*placement.quantization));
  if (!text.tokenizer_model.empty()) {
    digests += Digests({text.tokenizer_model, text.added_tokens_json});
  }
  if (model.architecture.config.rope.IsLong(placement.asked_context)) {
    digests += Sha256("long RoPE");
  }
  if (const auto& format = model.architecture.config.image_format) {
    digests += Sha256(DescribeImageFormat(*format));
  }
  return absl::BytesToHexString(Sha256(digests).substr(0, kBytes));
}

}  // namespace lockstep
