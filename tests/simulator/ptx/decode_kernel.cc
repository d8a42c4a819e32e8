#include "tests/simulator/ptx/decode_kernel.h"

#include <limits>
#include <unordered_map>
#include <utility>

#include "tests/simulator/ptx/instructions.h"

namespace lockstep::simulator {
namespace {

void RunBranch(const Instruction& instruction, Warp& warp) {
  warp.Branch(instruction.immediate);
}

void RunExit(const Instruction& /*instruction*/, Warp& warp) { warp.Exit(); }

void RunTrap(const Instruction& /*instruction*/, Warp& warp) {
  warp.Fail(std::countr_zero(warp.enabled()),
            {cudaErrorLaunchFailure, "it traps"});
}

void DecodeExit(Decoder& decoder) { decoder.Emit(RunExit, {}); }
void DecodeTrap(Decoder& decoder) { decoder.Emit(RunTrap, {}); }

void DecodeInstruction(Decoder& decoder) {
  using Family = void (*)(Decoder&);
  static const auto& families =
      *new std::unordered_map<std::string_view, Family>{
          {"atom", DecodeAtomic},     {"bar", DecodeBarrier},
          {"barrier", DecodeBarrier}, {"cp", DecodeAsyncCopy},
          {"cvt", DecodeConversion},  {"cvta", DecodeAddressConversion},
          {"exit", DecodeExit},       {"fence", DecodeFence},
          {"ld", DecodeLoad},         {"ldmatrix", DecodeMatrixLoad},
          {"lop3", DecodeLogic},      {"match", DecodeMatch},
          {"membar", DecodeFence},    {"mma", DecodeMatrixProduct},
          {"mov", DecodeMove},        {"prefetch", DecodePrefetch},
          {"red", DecodeAtomic},      {"redux", DecodeWarpReduction},
          {"ret", DecodeExit},        {"selp", DecodePlain},
          {"set", DecodeComparison},  {"setp", DecodeComparison},
          {"shfl", DecodeShuffle},    {"st", DecodeStore},
          {"trap", DecodeTrap},       {"vote", DecodeVote},
      };
  if (const auto found = families.find(decoder.opcode());
      found != families.end()) {
    found->second(decoder);
  } else if (decoder.PeekType().value_or(Type()).is_real()) {
    DecodeReal(decoder);
  } else {
    DecodePlain(decoder);
  }
}

class BodyDecoder {
 public:
  BodyDecoder(const Module& module, const Entry& entry, Kernel& kernel)
      : parser_(entry.body), symbols_(module, entry, kernel), kernel_(kernel) {}

  // Gives the error.
  std::string Decode() {
    while (!parser_.token().empty()) DecodeNext();
    kernel_.code.push_back({.run = RunExit});
    kernel_.statements.emplace_back("}");
    symbols_.Finish();
    for (const auto& [instruction, label] : branches_) {
      if (!labels_.contains(label)) {
        parser_.Fail(std::string("unknown label ").append(label));
      }
      kernel_.code[instruction].immediate = labels_[label];
    }
    if (!std::in_range<Row>(kernel_.rows)) {
      parser_.Fail("it has too many registers");
    }
    return parser_.error();
  }

 private:
  void DecodeNext() {
    if (parser_.Accept("{")) {
      symbols_.OpenScope();
    } else if (parser_.Accept("}")) {
      symbols_.CloseScope();
    } else if (parser_.Accept(".pragma")) {
      parser_.SkipPast(";");
    } else if (parser_.token().starts_with('.')) {
      DecodeDeclaration();
    } else if (parser_.AtLabel()) {
      if (!labels_.emplace(parser_.Next(), kernel_.code.size()).second) {
        parser_.Fail("a label is used twice");
      }
      parser_.Expect(":");
    } else {
      DecodeStatement();
    }
  }

  void DecodeDeclaration() {
    Declaration declaration = parser_.ParseDeclaration();
    const std::string_view space = declaration.space;
    if (space == "param") parser_.Fail("calls are not simulated");
    if (space != "reg" && space != "shared" && space != "local") {
      parser_.Fail(std::string("unknown directive .").append(space));
    }
    symbols_.Declare(declaration);
    while (parser_.Accept(",")) {
      parser_.ParseDeclarator(declaration);
      symbols_.Declare(declaration);
    }
    parser_.Expect(";");
  }

  void DecodeStatement() {
    Decoder decoder(parser_.ParseStatement(), symbols_, kernel_);
    if (decoder.opcode() == "bra") {
      decoder.Take("uni");
      branches_.emplace_back(kernel_.code.size(), decoder.TakeOperand().name);
      decoder.Emit(RunBranch, {});
    } else {
      DecodeInstruction(decoder);
    }
    const std::string error = decoder.Finish();
    if (!error.empty()) parser_.Fail(error);
  }

  Parser parser_;
  Symbols symbols_;
  Kernel& kernel_;
  std::unordered_map<std::string_view, int> labels_;
  std::vector<std::pair<int, std::string_view>> branches_;
};

}  // namespace

DecodedKernel DecodeKernel(const Module& module, const Entry& entry) {
  DecodedKernel decoded = {
      .kernel = {.name = entry.name, .most_threads = entry.most_threads}};
  decoded.error = BodyDecoder(module, entry, decoded.kernel).Decode();
  return decoded;
}

}  // namespace lockstep::simulator
