#ifndef LOCKSTEP_SERVICES_OPENAI_JSON_H_
#define LOCKSTEP_SERVICES_OPENAI_JSON_H_

#include <cstddef>
#include <string>

#include "nlohmann/json.hpp"

namespace lockstep::openai {

// It keeps the order of keys, which a chat template shows to the model.
using Json = nlohmann::ordered_json;

// An empty object with room for `members`. One that outgrows its room copies
// all that it holds, since its keys are const.
inline Json ObjectFor(size_t members) {
  Json object = Json::object();
  object.get_ref<Json::object_t&>().reserve(members);
  return object;
}

// An error's message may quote bytes that are not UTF-8. They become U+FFFD.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_JSON_H_
