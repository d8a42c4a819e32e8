#include "worker/engine_series.h"

#include <cstdint>

namespace lockstep {
namespace {

telemetry::Gauge PagesIn(const char* state) {
  return {"lockstep_kv_cache_pages",
          "Pages of the KV cache: held by requests, kept for their prefix, or "
          "free.",
          {{"state", state}}};
}

telemetry::Counter StepTokensOf(const char* phase) {
  return {"lockstep_step_tokens_total",
          "Tokens that steps have computed. Replays count as prefill.",
          {{"phase", phase}}};
}

}  // namespace

EngineSeries::EngineSeries()
    : running_("lockstep_worker_requests_running",
               "Requests that hold KV pages on this replica.", {}),
      waiting_("lockstep_worker_requests_waiting",
               "Requests in this replica's queue.", {}),
      cache_usage_("lockstep_kv_cache_usage_ratio",
                   "The share of the KV cache that requests hold, from 0 to 1.",
                   {}),
      held_pages_(PagesIn("held")),
      cached_pages_(PagesIn("cached")),
      free_pages_(PagesIn("free")),
      queried_tokens_("lockstep_prefix_cache_queried_tokens_total",
                      "Prompt tokens that were looked up in the prefix cache.",
                      {}),
      hit_tokens_("lockstep_prefix_cache_hit_tokens_total",
                  "Prompt tokens that the prefix cache supplied.", {}),
      preemptions_("lockstep_preemptions_total",
                   "Times that a request gave up its KV pages, to be replayed.",
                   {}),
      prefill_tokens_(StepTokensOf("prefill")),
      decode_tokens_(StepTokensOf("decode")),
      drafted_tokens_("lockstep_speculation_drafted_tokens_total",
                      "Tokens that were guessed, and verified in a step.", {}),
      accepted_tokens_("lockstep_speculation_accepted_tokens_total",
                       "Guessed tokens that were right, and saved a step.",
                       {}) {}

void EngineSeries::Update(const Scheduler& scheduler) {
  const EngineLoad load = scheduler.load();
  const auto pages = static_cast<double>(load.pages);
  const auto held = static_cast<double>(load.held_pages);
  const auto cached = static_cast<double>(scheduler.pool().cached());
  running_.Set(load.running);
  waiting_.Set(load.waiting);
  cache_usage_.Set(held / pages);
  held_pages_.Set(held);
  cached_pages_.Set(cached);
  free_pages_.Set(pages - held - cached);

  const auto catch_up = [&](const telemetry::Counter& counter,
                            int64_t SchedulerTotals::* total) {
    counter.Add(
        static_cast<double>(scheduler.totals().*total - counted_.*total));
  };
  catch_up(queried_tokens_, &SchedulerTotals::queried_tokens);
  catch_up(hit_tokens_, &SchedulerTotals::hit_tokens);
  catch_up(preemptions_, &SchedulerTotals::preemptions);
  catch_up(prefill_tokens_, &SchedulerTotals::prefill_tokens);
  catch_up(decode_tokens_, &SchedulerTotals::decode_tokens);
  catch_up(drafted_tokens_, &SchedulerTotals::drafted_tokens);
  catch_up(accepted_tokens_, &SchedulerTotals::accepted_tokens);
  counted_ = scheduler.totals();
}

}  // namespace lockstep
