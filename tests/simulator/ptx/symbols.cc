#include "tests/simulator/ptx/symbols.h"

#include <array>
#include <utility>

namespace lockstep::simulator {
namespace {

constexpr uint32_t kSharedGap = 1024;

// Claims room for `declaration` at the `end` of a space.
ByteRange Append(const Declaration& declaration, uint32_t& end) {
  const uint32_t alignment = declaration.alignment;
  const ByteRange range = {(end + alignment - 1) / alignment * alignment,
                           static_cast<uint32_t>(declaration.bytes())};
  end = range.start + range.size;
  return range;
}

constexpr auto kSpecialRegisters =
    std::to_array<std::pair<std::string_view, Row>>({
        {"%tid.x", kThreadId},
        {"%tid.y", kThreadId + 1},
        {"%tid.z", kThreadId + 2},
        {"%ntid.x", kThreadCount},
        {"%ntid.y", kThreadCount + 1},
        {"%ntid.z", kThreadCount + 2},
        {"%ctaid.x", kBlockId},
        {"%ctaid.y", kBlockId + 1},
        {"%ctaid.z", kBlockId + 2},
        {"%nctaid.x", kBlockCount},
        {"%nctaid.y", kBlockCount + 1},
        {"%nctaid.z", kBlockCount + 2},
        {"%laneid", kLaneNumber},
    });

}  // namespace

Symbols::Symbols(const Module& module, const Entry& entry, Kernel& kernel)
    : module_(module), kernel_(kernel), dynamic_shared_(NewRows(2)) {
  OpenScope();
  auto& placed = scopes_.back().placed;
  for (const auto& [name, row] : kSpecialRegisters) placed[name] = {row, 32};
  placed["WARP_SZ"] = {Constant(kLanes), 64};
  placed["_"] = {NewRows(2), 64};  // Takes the results that nobody wants.
  for (const Declaration& variable : module.variables) Declare(variable);
  for (const Declaration& parameter : entry.parameters) {
    kernel.parameters.push_back(Append(parameter, kernel.parameter_bytes));
    placed[parameter.name] = {Constant(kernel.parameters.back().start), 64};
  }
}

void Symbols::Declare(const Declaration& declaration) {
  scopes_.back().declared[declaration.name] = declaration;
}

std::optional<Register> Symbols::Find(std::string_view name) {
  const std::string_view stem =
      name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    Scope& scope = scopes_[depth];
    if (const auto found = scope.placed.find(name);
        found != scope.placed.end()) {
      return found->second;
    }
    for (const bool numbered : {false, true}) {
      const auto found = scope.declared.find(numbered ? stem : name);
      if (found != scope.declared.end() && found->second.numbered == numbered) {
        return scope.placed[name] = Place(found->second);
      }
    }
  }
  return std::nullopt;
}

Register Symbols::Place(const Declaration& declaration) {
  if (declaration.space == "reg") {
    const int bits = declaration.type.bits;
    return {NewRows(bits == 64 ? 2 : 1), bits};
  }
  if (declaration.space == "local") {
    return {Constant(Append(declaration, kernel_.local_bytes).start), 64};
  }
  if (declaration.space == "shared") {
    if (declaration.count == 0) return {dynamic_shared_, 64};
    Append(declaration, kernel_.static_shared_bytes);
    // The odd byte leaves it no better aligned than it asks to be.
    shared_end_ += kSharedGap + 1;
    kernel_.shared_variables.push_back(Append(declaration, shared_end_));
    return {Constant(kernel_.shared_variables.back().start), 64};
  }
  int index = 0;
  while (module_.variables.at(index).name != declaration.name) ++index;
  kernel_.variables.push_back({NewRows(2), index});
  return {kernel_.variables.back().row, 64};
}

Row Symbols::NewRows(int count) {
  return std::exchange(kernel_.rows, kernel_.rows + count);
}

void Symbols::Set(Row row, uint64_t value) {
  kernel_.constants.push_back({row, static_cast<uint32_t>(value)});
  kernel_.constants.push_back(
      {static_cast<Row>(row + 1), static_cast<uint32_t>(value >> 32)});
}

Row Symbols::Constant(uint64_t value) {
  Row& row = constants_[value];
  if (row == kNoRow) {
    row = NewRows(2);
    Set(row, value);
  }
  return row;
}

Row Symbols::Temporary() {
  if (temporaries_in_use_ == temporaries_.size()) {
    temporaries_.push_back(NewRows(2));
  }
  return temporaries_[temporaries_in_use_++];
}

void Symbols::Finish() {
  kernel_.dynamic_shared_start = (shared_end_ / kSharedGap + 2) * kSharedGap;
  Set(dynamic_shared_, kernel_.dynamic_shared_start);
}

}  // namespace lockstep::simulator
