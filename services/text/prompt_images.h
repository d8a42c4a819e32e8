#ifndef LOCKSTEP_SERVICES_TEXT_PROMPT_IMAGES_H_
#define LOCKSTEP_SERVICES_TEXT_PROMPT_IMAGES_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/image.h"
#include "core/text_model.h"
#include "models/tokenizer/tokenizer.h"
#include "services/text/bulk_budget.h"

// The way of a conversation's images into a prompt, in the order of its stages.
// Errors blame `messages`, and name the image at fault.
namespace lockstep {

size_t CountImages(std::span<const Message> messages);

// Of one image, once it is resized.
int64_t PixelBytes(const ImageFormat& format);

// All that can be said without reading a file.
absl::Status CheckImageLists(std::span<const Message> messages,
                             bool accepts_images);

// Reads the outline of every file, and decodes none.
absl::Status CheckImageHeaders(std::span<const Message> messages);

// Puts the tokens of each image in place of its marker in `rendered`, which is
// what the chat template made of `messages`. They are still text, since the
// margins may merge with their neighbours.
absl::StatusOr<std::string> ExpandImageMarkers(
    std::string_view rendered, std::span<const Message> messages,
    const ImageFormat& format, const Tokenizer& tokenizer);

// Finds the images in the ids of that text, charges their pixels to `account`,
// and only then decodes them.
absl::StatusOr<std::vector<PromptImage>> DecodePromptImages(
    std::span<const TokenId> prompt, std::span<const Message> messages,
    const ImageFormat& format, const BulkBudget::Account& account,
    absl::FunctionRef<bool()> cancelled);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_PROMPT_IMAGES_H_
