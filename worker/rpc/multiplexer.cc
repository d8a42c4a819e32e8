#include "worker/rpc/multiplexer.h"

#include <algorithm>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"
#include "worker/rpc/bulk.h"

namespace lockstep {

// The part of a session that a delivery in progress keeps alive.
struct Multiplexer::Sink {
  std::mutex callback_mutex;  // Taken before the multiplexer's mutex.
  OutputCallback on_outputs;  // Empty once the session is gone.
  // By the session's id, under the multiplexer's mutex.
  std::map<RequestId, RequestId> link_ids;
};

class Multiplexer::Session final : public EngineSession {
 public:
  Session(Multiplexer& owner, OutputCallback on_outputs) : owner_(owner) {
    sink_->on_outputs = std::move(on_outputs);
  }

  ~Session() override {
    const std::lock_guard lock(sink_->callback_mutex);
    sink_->on_outputs = nullptr;
    owner_.CancelAll(*sink_);
  }

  void SubmitAll(RequestBatch requests) override {
    owner_.SubmitAll(sink_, std::move(requests));
  }

  void Cancel(RequestId id) override { owner_.Cancel(*sink_, id); }

 private:
  Multiplexer& owner_;
  const std::shared_ptr<Sink> sink_ = std::make_shared<Sink>();
};

Multiplexer::Multiplexer()
    : refuser_([this] {
        for (auto refused = refusals_.TakeAll(); !refused.empty();
             refused = refusals_.TakeAll()) {
          Deliver(std::move(refused));
        }
      }) {}

Multiplexer::~Multiplexer() { refusals_.Close(); }

std::unique_ptr<EngineSession> Multiplexer::OpenSession(
    OutputCallback on_outputs) {
  return std::make_unique<Session>(*this, std::move(on_outputs));
}

void Multiplexer::Attach(Outbox& outbox, Outbox& bulk_outbox) {
  const std::lock_guard lock(mutex_);
  outbox_ = &outbox;
  bulk_outbox_ = &bulk_outbox;
}

void Multiplexer::Detach(const absl::Status& reason) {
  CHECK(!reason.ok());
  const std::lock_guard lock(mutex_);
  outbox_ = bulk_outbox_ = nullptr;
  down_reason_ = reason;
  for (auto& [link_id, route] : routes_) {
    route.outbox = nullptr;
    refusals_.Push({.id = link_id, .status = reason});
  }
}

void Multiplexer::Deliver(std::vector<EngineOutput> outputs) {
  std::map<std::shared_ptr<Sink>, std::vector<EngineOutput>> batches;
  {
    const std::lock_guard lock(mutex_);
    for (EngineOutput& output : outputs) {
      const auto entry = routes_.find(output.id);
      if (entry == routes_.end()) continue;  // Cancelled meanwhile.
      CheckPositionLocked(entry->second, output);
      const Route route = entry->second;
      if (output.ends_request()) {
        route.sink->link_ids.erase(route.id);
        routes_.erase(entry);
      }
      output.id = route.id;
      batches[route.sink].push_back(std::move(output));
    }
  }
  for (auto& [sink, batch] : batches) {
    const std::lock_guard lock(sink->callback_mutex);
    if (sink->on_outputs) sink->on_outputs(std::move(batch));
  }
}

int Multiplexer::open_requests() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(routes_.size());
}

void Multiplexer::SubmitAll(const std::shared_ptr<Sink>& sink,
                            RequestBatch requests) {
  const bool bulk = std::ranges::any_of(requests, [](const auto& entry) {
    return WantsBulk(entry.second) || !entry.second.images.empty();
  });
  const std::lock_guard lock(mutex_);
  Outbox* const outbox = bulk ? bulk_outbox_ : outbox_;
  const RequestId first_link_id = next_link_id_;
  for (auto& [id, request] : requests) {
    const RequestId link_id = next_link_id_++;
    CHECK(sink->link_ids.emplace(id, link_id).second);
    const auto length =
        static_cast<int>(request.prompt.size() + request.generated.size());
    routes_.emplace(link_id, Route{sink, id, length, outbox});
    id = link_id;
  }
  const absl::Status queued =
      outbox == nullptr ? down_reason_ : outbox->Submit(std::move(requests));
  if (queued.ok()) return;
  for (RequestId link_id = first_link_id; link_id < next_link_id_; ++link_id) {
    routes_.at(link_id).outbox = nullptr;
    refusals_.Push({.id = link_id, .status = queued});
  }
}

void Multiplexer::Cancel(Sink& sink, RequestId id) {
  const std::lock_guard lock(mutex_);
  const auto entry = sink.link_ids.extract(id);
  if (!entry.empty()) DropLocked(entry.mapped());
}

void Multiplexer::CancelAll(Sink& sink) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, link_id] : sink.link_ids) DropLocked(link_id);
  sink.link_ids.clear();
}

// Turns a misplaced token into an error, and stops the work behind it.
void Multiplexer::CheckPositionLocked(Route& route, EngineOutput& output) {
  if (!output.status.ok()) return;
  const int expected = route.next_position++;
  if (output.position == expected) return;
  if (route.outbox != nullptr) route.outbox->Cancel(output.id);
  output = {.id = output.id,
            .status = Error(absl::StatusCode::kInternal,
                            "the worker sent position %d where %d was due",
                            output.position, expected)};
}

void Multiplexer::DropLocked(RequestId link_id) {
  Outbox* const outbox = routes_.at(link_id).outbox;
  if (outbox != nullptr) outbox->Cancel(link_id);
  routes_.erase(link_id);
}

}  // namespace lockstep
