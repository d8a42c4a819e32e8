#ifndef LOCKSTEP_SERVICES_TEXT_REQUEST_SIZE_H_
#define LOCKSTEP_SERVICES_TEXT_REQUEST_SIZE_H_

#include <cstddef>
#include <vector>

#include "core/engine.h"
#include "core/options.h"
#include "core/text_model.h"

namespace lockstep {

// Roughly what a waiting request holds besides its input.
inline constexpr size_t kRequestOverheadBytes = 1 << 10;

// The bytes of text that a template may print.
size_t TextSize(const std::vector<Message>& messages);
size_t TextSize(const std::vector<Tool>& tools);

// About the memory that each holds.
size_t ByteSize(const Prompt& prompt);
size_t ByteSize(const std::vector<Message>& messages);
size_t ByteSize(const TokenizeInput& input, const TokenizeOptions& options);
// With the copies that each of so many `requests` needs.
size_t ByteSize(const GenerateOptions& options, size_t requests);

// About what so many open `requests` hold for `options`, if each is a copy of
// `shared`. The first 4 KiB of each do not count.
size_t LargeOptionBytes(const GenerateOptions& options,
                        const EngineRequest& shared, size_t requests);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_REQUEST_SIZE_H_
