#ifndef LOCKSTEP_LOCKSTEP_H_
#define LOCKSTEP_LOCKSTEP_H_

// All that a program needs to load and run models. Start at LoadModel().

#include "core/backend.h"
#include "core/discover.h"
#include "core/registry.h"
#include "core/text_model.h"

#endif  // LOCKSTEP_LOCKSTEP_H_
