#include "services/router/replicas/fleet.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/logging.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

// By then a healthy worker is connected again, and a dead one's parent knows.
constexpr std::chrono::milliseconds kAbsentAfter{750};

// OK unless waiting will not help.
absl::Status RefusalOf(const RemoteEngine& engine) {
  const absl::Status trouble = engine.trouble();
  return NeedsAnOperator(trouble) ? trouble : absl::OkStatus();
}

}  // namespace

Fleet::Fleet(FleetOptions options,
             std::function<void(const std::string&, bool)> on_health)
    : options_(std::move(options)), on_health_(std::move(on_health)) {
  if (!options_.dns_name.empty()) discovery_.emplace(options_.dns_name);
  Update();
}

Fleet::~Fleet() {
  for (const Pool& pool : pools_) pool->Disconnect();
  for (const auto& [address, link] : links_) link.engine->Disconnect();
}

void Fleet::Update() {
  std::set<std::string> named(options_.workers.begin(), options_.workers.end());
  if (discovery_) {
    for (std::string& address : discovery_->addresses()) {
      named.insert(std::move(address));
    }
  }

  for (auto entry = links_.begin(); entry != links_.end();) {
    auto& [address, link] = *entry;
    const ReplicaState state = link.engine->state();
    if (IsUp(state)) {
      link.last_connected = Clock::now();
      if (link.pool == nullptr) Place(link);
    } else if (state == ReplicaState::kReplaced || !named.contains(address)) {
      Release(link);
      entry = links_.erase(entry);
      continue;
    } else if (options_.on_absent &&
               Clock::now() - link.last_connected > kAbsentAfter) {
      options_.on_absent(address);
    }
    ++entry;
  }

  for (const std::string& address : named) {
    if (links_.contains(address)) continue;
    links_[address] = {.engine = RemoteEngine::Open(address, options_.link),
                       .last_connected = Clock::now()};
  }
}

bool Fleet::HasMembers(const Pool& pool) const {
  return std::ranges::count(links_ | std::views::values, pool, &Link::pool) > 0;
}

void Fleet::Drop(const Pool& pool) {
  pool->Disconnect();
  pools_.erase(std::ranges::find(pools_, pool));
}

std::vector<const RemoteEngine*> Fleet::Unanswered() const {
  std::vector<const RemoteEngine*> engines;
  for (const std::string& address : options_.workers) {
    const Link& link = links_.at(address);
    if (link.pool == nullptr) engines.push_back(link.engine.get());
  }
  return engines;
}

absl::Status Fleet::CheckListed() const {
  const RemoteEngine* first = nullptr;
  for (const std::string& address : options_.workers) {
    const Link& link = links_.at(address);
    if (link.pool == nullptr) {
      RETURN_IF_ERROR(RefusalOf(*link.engine));
      continue;
    }
    if (first == nullptr) first = link.engine.get();
    const std::string& fingerprint = link.engine->info().fingerprint;
    if (fingerprint == first->info().fingerprint) continue;
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the workers at %s and %s have different fingerprints (%s "
                 "and %s); give all the same build, model, --context, "
                 "--quantize, --kv-cache-dtype and kind of processor "
                 "(LOCKSTEP_CPU_ISA)",
                 first->address(), address, first->info().fingerprint,
                 fingerprint);
  }
  return absl::OkStatus();
}

void Fleet::LogRefusals() {
  for (auto& [address, link] : links_) {
    if (link.pool != nullptr || link.refusal_logged) continue;
    const absl::Status refusal = RefusalOf(*link.engine);
    link.refusal_logged = !refusal.ok();
    if (link.refusal_logged) LogWarning("%s", refusal.message());
  }
}

void Fleet::Place(Link& link) {
  const std::string& fingerprint = link.engine->info().fingerprint;
  // Under `serve` the address would only distract from the router's.
  LogLine(options_.on_absent ? LogLevel::kDebug : LogLevel::kInfo,
          absl::StrFormat("found a replica at %s, with fingerprint %s",
                          link.engine->address(), fingerprint));
  for (const Pool& pool : pools_) {
    if (!pool->Add(link.engine).ok()) continue;
    link.pool = pool;
    return;
  }
  PoolOptions options;
  options.failover_timeout = options_.failover_timeout;
  options.on_health = std::bind_front(on_health_, fingerprint);
  link.pool = ReplicaPool::Create(link.engine, std::move(options));
  pools_.push_back(link.pool);
}

void Fleet::Release(Link& link) {
  if (link.pool != nullptr) {
    LogInfo("dropped the replica at %s", link.engine->address());
    link.pool->Remove(*link.engine);
  }
  link.engine->Disconnect();
}

}  // namespace lockstep
