#include "services/router/replicas/routing.h"

#include <algorithm>
#include <limits>

namespace lockstep::replicas {
namespace {

// A batch up to this size stays on one replica, where it shares steps and a
// common prefix. A larger one is dealt out in such parts.
constexpr size_t kDealtRequests = 64;

// A replica that has the whole prompt may be busier than another by so much,
// and by this share of its load. Beyond that a popular prefix spreads.
constexpr double kAffinityLoad = 4;
constexpr double kAffinityShare = 0.25;

// Puts a replica whose queue is full behind all that have room.
constexpr double kFullQueueLoad = 1e9;

// `own` are this router's requests. The report counts those of all routers but
// lags, so a burst that followed it alone would land on one replica. `known` is
// the share of the prompt that the replica has seen.
double RoutingCost(const EngineLoad& report, size_t own, double known) {
  double load = static_cast<double>(own) + report.running + report.waiting;
  if (report.pages > 0) {
    load *= 1 + static_cast<double>(report.held_pages) /
                    static_cast<double>(report.pages);
  }
  const bool full =
      report.max_waiting > 0 && report.waiting >= report.max_waiting;
  return load - known * (kAffinityLoad + kAffinityShare * load) +
         (full ? kFullQueueLoad : 0);
}

}  // namespace

std::vector<std::vector<Flight*>> Route(std::span<Flight* const> batch,
                                        std::span<Member* const> members) {
  std::vector<EngineLoad> reports;
  int page_tokens = 0;
  for (const Member* member : members) {
    reports.push_back(member->engine->load());
    page_tokens = std::max(page_tokens, reports.back().page_tokens);
  }
  std::vector<std::vector<Flight*>> shares(members.size());

  // A tie goes to the first.
  const auto cheapest = [&](std::span<const uint64_t> prefixes) {
    const auto pages =
        static_cast<double>(std::max<size_t>(prefixes.size(), 1));
    size_t best = 0;
    double least = std::numeric_limits<double>::infinity();
    for (size_t i = 0; i < members.size(); ++i) {
      const double cost = RoutingCost(
          reports[i], members[i]->flights.size() + shares[i].size(),
          static_cast<double>(members[i]->prefixes.KnownPages(prefixes)) /
              pages);
      if (cost < least) {
        least = cost;
        best = i;
      }
    }
    return best;
  };

  size_t chosen = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    const EngineRequest& request = batch[i]->request;
    std::vector<uint64_t> prefixes;
    if (request.use_prefix_cache) {
      prefixes = HashPrefixes(request, page_tokens);
    }
    if (i % kDealtRequests == 0) chosen = cheapest(prefixes);
    members[chosen]->prefixes.Remember(prefixes);
    shares[chosen].push_back(batch[i]);
  }
  return shares;
}

}  // namespace lockstep::replicas
