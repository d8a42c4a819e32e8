#ifndef LOCKSTEP_TESTS_SIMULATOR_PTX_SYNTAX_H_
#define LOCKSTEP_TESTS_SIMULATOR_PTX_SYNTAX_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The grammar of PTX. Every view points into the text that was parsed.
namespace lockstep::simulator {

struct Type {
  enum class Kind {
    kBits,
    kUnsigned,
    kSigned,
    kFloat,
    kHalf,
    kBfloat,
    kPredicate
  };

  // From a name without its dot, such as "s32".
  static std::optional<Type> Named(std::string_view name);

  bool is_signed() const { return kind == Kind::kSigned; }
  bool is_half() const { return kind == Kind::kHalf || kind == Kind::kBfloat; }
  bool is_real() const { return kind == Kind::kFloat || is_half(); }
  bool is_pair() const { return is_half() && bits == 32; }

  std::string_view name = "b32";
  Kind kind = Kind::kBits;
  int bits = 32;
};

struct Operand {
  enum class Kind {
    kName,     // A register, variable or label, plus `value` bytes.
    kInteger,  // `value`.
    kSingle,   // `value` is the bits of a float.
    kDouble,   // `value` is the bits of a double.
    kAddress,  // [name + value]. The name may be empty.
    kList,     // {a, b} or a|b.
  };

  Kind kind = Kind::kName;
  std::string_view name;
  bool negated = false;
  uint64_t value = 0;
  std::vector<Operand> elements;
};

struct Statement {
  std::string_view text;
  std::optional<Operand> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
};

// A variable, a parameter or a run of registers.
struct Declaration {
  int64_t bytes() const { return count * type.bits / 8; }

  std::string_view space;  // Such as "reg" or "shared".
  std::string_view name;
  Type type;
  int alignment = 1;
  int64_t count = 1;      // 0 for an array of open length.
  bool numbered = false;  // name<count>
  std::vector<uint64_t> initial_values;
};

// Reads PTX token by token. After an error it behaves as at the end.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { Next(); }

  // A word, dots included, or one sign. Empty at the end.
  std::string_view token() const { return token_; }
  // Gives the token, and moves on.
  std::string_view Next();
  // Moves on if the token is `expected`.
  bool Accept(std::string_view expected);
  void Expect(std::string_view expected);
  void SkipPast(std::string_view last);
  // Moves past a block in braces, and gives its text.
  std::string_view SkipBlock();

  uint64_t ParseInteger();
  // From the state space up to the closing sign, which stays.
  Declaration ParseDeclaration();
  // One more name of a declaration that lists several.
  void ParseDeclarator(Declaration& declaration);
  bool AtLabel() const;
  Statement ParseStatement();

  // Keeps the first error.
  void Fail(std::string_view problem);
  const std::string& error() const { return error_; }

 private:
  void SkipSpace();
  Operand ParseLiteral();
  Operand ParseTerm();
  Operand ParseOperand();

  std::string_view rest_;
  std::string_view token_;
  std::string error_;
};

}  // namespace lockstep::simulator

#endif  // LOCKSTEP_TESTS_SIMULATOR_PTX_SYNTAX_H_
