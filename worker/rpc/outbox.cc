#include "worker/rpc/outbox.h"

#include "core/status_macros.h"

namespace lockstep {
namespace {

constexpr size_t kMaxUnsentBytes = size_t{128} << 20;

size_t RequestBytes(const EngineRequest& request) {
  const size_t ids = request.prompt.size() + request.generated.size() +
                     request.stop_tokens.size();
  size_t pixels = 0;
  for (const PromptImage& image : request.images) {
    if (image.pixels) pixels += image.pixels->rgb().size();
  }
  return sizeof(request) + pixels + (ids * sizeof(TokenId)) +
         (request.logit_bias.size() * sizeof(TokenBias));
}

}  // namespace

absl::Status Outbox::Submit(RequestBatch row) {
  std::unique_lock lock(mutex_);
  if (waiting_bytes_ >= kMaxUnsentBytes) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the requests that wait to be sent to the replica have "
                 "reached the limit of %d bytes; try again later",
                 kMaxUnsentBytes);
  }
  for (auto& [id, request] : row) {
    const size_t bytes = RequestBytes(request);
    waiting_bytes_ += bytes;
    submits_.emplace(id, Waiting{std::move(request), bytes, row.front().first});
  }
  lock.unlock();
  changed_.notify_one();
  return absl::OkStatus();
}

void Outbox::Cancel(RequestId id) {
  std::unique_lock lock(mutex_);
  if (const auto unsent = submits_.extract(id); !unsent.empty()) {
    waiting_bytes_ -= unsent.mapped().bytes;
    return;
  }
  cancels_.push_back(id);
  lock.unlock();
  changed_.notify_one();
}

std::optional<Outbox::Portion> Outbox::Take(size_t bytes) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return closed_ || cut_row_ || !submits_.empty() || !cancels_.empty();
  });
  if (closed_) return std::nullopt;
  Portion portion = {.cancels = std::exchange(cancels_, {})};
  size_t taken = 0;
  std::optional<RequestId> last_row;
  while (!submits_.empty()) {
    auto& [id, next] = *submits_.begin();
    // Going on into another long row would keep this one from ever ending.
    if (cut_row_ && next.row != *cut_row_) break;
    if (taken > 0 && taken + next.bytes > bytes) {
      portion.continues = next.row == last_row;
      break;
    }
    taken += next.bytes;
    last_row = next.row;
    portion.submits.emplace_back(id, std::move(next.request));
    submits_.erase(submits_.begin());
  }
  waiting_bytes_ -= taken;
  cut_row_ = portion.continues ? last_row : std::nullopt;
  return portion;
}

void Outbox::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_one();
}

}  // namespace lockstep
