#pragma once

#include "frontends/lang/syntax/ast.h"
#include "frontends/lang/syntax/lexer.h"

#include <optional>
#include <span>

namespace dtc::lang {

/// The token stream and the grammar of expressions, on which the parser of statements builds.
class ExpressionParser {
protected:
  ExpressionParser(const SourceFile &file, ast::Tree &tree) : tree(tree), tokens(tokenize(file)) {}

  /// Counts one level of recursion while it lives.
  class Nesting {
  public:
    explicit Nesting(ExpressionParser &parser);
    Nesting(const Nesting &) = delete;
    ~Nesting() { --depth; }

  private:
    size_t &depth;
  };

  const Token &peek(size_t ahead = 0) const;
  const Token &advance();
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  /// Whether the token is this keyword or symbol.
  bool at(std::string_view spelling, size_t ahead = 0) const;
  bool take(Token::Kind kind);
  bool take(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string expectName();
  InputError expected(std::string_view what) const;

  const ast::Expr *parseExpression();
  /// An expression, or a tuple of several without parentheses.
  const ast::Expr *parseExpressionList();
  /// The variables between `for` and `in`.
  const ast::Expr *parseLoopTarget();
  /// Up to and including `closer`, which is ":" for a lambda.
  std::vector<ast::Parameter> parseParameters(std::string_view closer);
  /// Takes the operator of an augmented assignment, such as "+=".
  std::optional<ast::Operator> takeAugmentedOperator();
  static void checkTarget(const ast::Expr &target);

  template <typename Node>
  const ast::Stmt *addStatement(Node node, Position position) {
    return &tree.statements.emplace_back(std::move(node), position);
  }

  ast::Tree &tree;

private:
  using Rule = const ast::Expr *(ExpressionParser::*)();

  template <typename Node>
  const ast::Expr *add(Node node, Position position) {
    return &tree.expressions.emplace_back(std::move(node), position);
  }
  bool atExpression() const;
  std::optional<ast::Operator> takeOperator(std::span<const ast::Operator> operators);
  std::optional<ast::Operator> takeComparison();

  const ast::Expr *parseTuple(Rule item);
  const ast::Expr *parseStarredOr(Rule item);
  const ast::Expr *parseLambda();
  const ast::Expr *parseOr();
  const ast::Expr *parseAnd();
  const ast::Expr *parseNot();
  const ast::Expr *parseComparison();
  const ast::Expr *parseBinary(size_t level);
  const ast::Expr *parseUnary();
  const ast::Expr *parsePostfix();
  const ast::Expr *parseCall(const ast::Expr *callee);
  const ast::Expr *parseIndex();
  const ast::Expr *parseAtom();
  const ast::Expr *parseNumber();
  const ast::Expr *parseString();
  const ast::Expr *parseSequence(std::string_view closer, Position position);
  const ast::Expr *parseDict(Position position);
  const ast::Expr *parseComprehension(const ast::Expr *key, const ast::Expr *element);

  std::vector<Token> tokens;
  size_t next = 0;
  size_t depth = 0;
};

} // namespace dtc::lang
