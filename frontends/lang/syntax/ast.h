// The syntax tree of the model language.
#pragma once

#include "frontends/lang/syntax/source.h"

#include <deque>
#include <variant>

namespace dtc::lang::ast {

struct Expr;
struct Stmt;
using Block = std::vector<const Stmt *>;

enum class Operator : uint8_t {
  // Binary.
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Matmul,
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,
  ShiftRight,
  // Comparisons.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  In,
  NotIn,
  Is,
  IsNot,
  // Unary.
  Negate,
  Plus,
  Invert,
  Not,
};

std::string_view spellingOf(Operator op);

struct Parameter {
  enum class Kind : uint8_t { Plain, KeywordOnly, Rest, KeywordRest };
  std::string name;
  Kind kind = Kind::Plain;
  const Expr *defaultValue = nullptr;
};

/// Anything with parameters and a body. A lambda's body is one `return`.
struct Definition {
  enum class Kind : uint8_t { Function, Module, Optimizer, Preconditioner, Schedule };

  /// Whether the body may declare state, and gives its result by assigning to its first parameter.
  static bool isUpdate(Kind kind) {
    return kind == Kind::Optimizer || kind == Kind::Preconditioner;
  }

  Kind kind = Kind::Function;
  std::string name;
  std::vector<Parameter> parameters;
  Block body;
  Position position;
};

//===--- Expressions ---===//

struct None {};
struct Ellipsis {};
struct Literal {
  std::variant<None, Ellipsis, bool, int64_t, double> value;
};
/// Text with fields to format; a plain string is one part without a field.
struct String {
  struct Part {
    std::string text;
    const Expr *field = nullptr;
    /// What followed the field's expression: "!r", ":.2f".
    std::string format;
  };
  std::vector<Part> parts;
};
struct Name {
  std::string name;
};
struct Sequence {
  std::vector<const Expr *> items;
  bool isTuple = false;
};
struct Dict {
  /// A null key stands for `**value`.
  std::vector<std::pair<const Expr *, const Expr *>> entries;
};
/// `*value`, in a sequence, a call or the target of an assignment.
struct Starred {
  const Expr *value;
};
struct Unary {
  Operator op;
  const Expr *operand;
};
struct Binary {
  Operator op;
  const Expr *left;
  const Expr *right;
};
struct Logical {
  bool isAnd;
  const Expr *left;
  const Expr *right;
};
struct Comparison {
  const Expr *first;
  std::vector<std::pair<Operator, const Expr *>> rest;
};
struct Conditional {
  const Expr *condition;
  const Expr *whenTrue;
  const Expr *whenFalse;
};
struct Call {
  const Expr *callee;
  std::vector<const Expr *> positional;
  /// An empty name stands for `**value`.
  std::vector<std::pair<std::string, const Expr *>> keywords;
};
struct Attribute {
  const Expr *object;
  std::string name;
};
struct Subscript {
  const Expr *object;
  const Expr *index;
};
/// Omitted parts are null.
struct Slice {
  const Expr *start = nullptr;
  const Expr *stop = nullptr;
  const Expr *step = nullptr;
};
/// Makes a list, or a dict if it has a key. A generator expression makes a list too.
struct Comprehension {
  /// `for target in value`, or `if value` without a target.
  struct Clause {
    const Expr *target;
    const Expr *value;
  };
  const Expr *key;
  const Expr *element;
  std::vector<Clause> clauses;
};

struct Expr {
  std::variant<Literal, String, Name, Sequence, Dict, Starred, Unary, Binary, Logical, Comparison,
               Conditional, Call, Attribute, Subscript, Slice, Comprehension, const Definition *>
      node;
  /// Of the operator, or of the name that is called, where there is one; otherwise of the start.
  Position position;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&node);
  }
};

//===--- Statements ---===//

/// `a = b = value`; without targets, an expression on its own.
struct Assign {
  std::vector<const Expr *> targets;
  const Expr *value;
};
struct AugmentedAssign {
  Operator op;
  const Expr *target;
  const Expr *value;
};
/// `state name = initial`, in an optimizer.
struct DeclareState {
  std::string name;
  const Expr *initial;
};
struct If {
  /// The condition of `else` is null.
  std::vector<std::pair<const Expr *, Block>> branches;
};
struct For {
  const Expr *target;
  const Expr *iterable;
  Block body;
};
struct While {
  const Expr *condition;
  Block body;
};
struct Pass {};
struct Break {};
struct Continue {};
struct Return {
  const Expr *value = nullptr;
};
struct Assert {
  const Expr *condition;
  const Expr *message = nullptr;
};
struct Import {
  struct Item {
    std::string name;
    std::string alias;
    Position position;
  };
  /// Empty for `import a, b`, where each item is a file. The item "*" takes all public names.
  std::string from;
  std::vector<Item> items;
};

struct Stmt {
  std::variant<Assign, AugmentedAssign, DeclareState, If, For, While, Pass, Break, Continue, Return,
               Assert, Import, const Definition *>
      node;
  Position position;
};

/// Owns the nodes of one file side by side, so that freeing a deep tree does not recurse.
struct Tree {
  Block body;
  std::deque<Expr> expressions;
  std::deque<Stmt> statements;
  std::deque<Definition> definitions;
};

} // namespace dtc::lang::ast
