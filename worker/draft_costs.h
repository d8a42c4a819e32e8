#ifndef LOCKSTEP_WORKER_DRAFT_COSTS_H_
#define LOCKSTEP_WORKER_DRAFT_COSTS_H_

#include "models/parameter_set.h"
#include "ops/device.h"
#include "worker/draft_policy.h"
#include "worker/engine_options.h"

namespace lockstep {

// What speculation costs a model with `weights` on `device`.
DraftCosts EstimateDraftCosts(const EngineOptions& options,
                              const ops::Device& device,
                              const ParameterSet& weights);

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_DRAFT_COSTS_H_
