#ifndef LOCKSTEP_WORKER_DRAFT_COSTS_H_
#define LOCKSTEP_WORKER_DRAFT_COSTS_H_

#include "models/model.h"
#include "models/parameter_set.h"
#include "worker/draft_policy.h"
#include "worker/engine_options.h"

namespace lockstep {

// What speculation costs a model with `weights` at `placement`.
DraftCosts EstimateDraftCosts(const EngineOptions& options,
                              const Placement& placement,
                              const ParameterSet& weights);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_DRAFT_COSTS_H_
