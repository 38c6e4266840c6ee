#include "frontends/lang/syntax/parser.h"

#include "frontends/lang/syntax/expression_parser.h"
#include "support/versions.h"

#include "llvm/ADT/StringRef.h"

#include <utility>

namespace dtc::lang {
namespace {

using ast::Stmt;
using Kind = Token::Kind;
using DefinitionKind = ast::Definition::Kind;

class Parser : ExpressionParser {
public:
  Parser(const SourceFile &file, ast::Tree &tree) : ExpressionParser(file, tree) {}

  void parseFile() {
    while (!at(Kind::End))
      tree.body.push_back(parseStatement());
  }

private:
  /// What surrounds the statement being parsed.
  struct Context {
    std::optional<DefinitionKind> definition;
    bool inLoop = false;
  };

  ast::Block parseBlock(Context inner) {
    Nesting nesting(*this);
    Context outer = std::exchange(context, inner);
    expect(":");
    ast::Block block;
    if (!take(Kind::Newline)) {
      block.push_back(parseLine());
    } else {
      if (!take(Kind::Indent))
        throw expected("an indented block");
      while (!take(Kind::Dedent))
        block.push_back(parseStatement());
    }
    context = outer;
    return block;
  }

  /// Words such as `module` are keywords only before a name, so they remain usable as variables.
  bool takeSoftKeyword(std::string_view keyword) {
    return peek(1).kind == Kind::Name && (at("(", 2) || at(":", 2) || at("=", 2)) && take(keyword);
  }

  const Stmt *parseStatement() {
    Position position = peek().position;
    if (at(Kind::Indent))
      throw position.error("this line is indented, but no block begins above it");
    if (take("if"))
      return addStatement(parseIf(), position);
    if (take("for"))
      return addStatement(parseFor(), position);
    if (take("while"))
      return addStatement(ast::While{parseExpression(), parseLoopBody()}, position);
    if (take("def"))
      return addStatement(parseDefinition(DefinitionKind::Function), position);
    if (takeSoftKeyword("module"))
      return addStatement(parseDefinition(DefinitionKind::Module), position);
    if (takeSoftKeyword("optimizer"))
      return addStatement(parseDefinition(DefinitionKind::Optimizer), position);
    if (takeSoftKeyword("preconditioner"))
      return addStatement(parseDefinition(DefinitionKind::Preconditioner), position);
    if (takeSoftKeyword("schedule"))
      return addStatement(parseDefinition(DefinitionKind::Schedule), position);
    return parseLine();
  }

  ast::If parseIf() {
    ast::If statement;
    do {
      const ast::Expr *condition = parseExpression();
      statement.branches.emplace_back(condition, parseBlock(context));
    } while (take("elif"));
    if (take("else"))
      statement.branches.emplace_back(nullptr, parseBlock(context));
    return statement;
  }

  ast::For parseFor() {
    const ast::Expr *target = parseLoopTarget();
    expect("in");
    return {target, parseExpressionList(), parseLoopBody()};
  }

  ast::Block parseLoopBody() { return parseBlock({context.definition, /*inLoop=*/true}); }

  const ast::Definition *parseDefinition(DefinitionKind kind) {
    ast::Definition definition{.kind = kind, .position = peek().position};
    definition.name = expectName();
    if (kind != DefinitionKind::Module || !at(":")) {
      expect("(");
      definition.parameters = parseParameters(")");
    }
    if (context.definition == DefinitionKind::Module && !definition.parameters.empty() &&
        definition.parameters.front().name == "self")
      throw definition.position.error(
          "a method takes no 'self' parameter: it sees 'self' and the module's attributes by name");
    if (take("->"))
      parseExpression(); // An annotation is for the reader.
    definition.body = parseBlock({kind});
    return &tree.definitions.emplace_back(std::move(definition));
  }

  const Stmt *parseLine() {
    const Stmt *statement = parseSimpleStatement();
    if (!take(Kind::Newline))
      throw expected("the end of the line");
    return statement;
  }

  const Stmt *parseSimpleStatement() {
    Position position = peek().position;
    if (take("pass"))
      return addStatement(ast::Pass{}, position);
    if ((at("break") || at("continue")) && !context.inLoop)
      throw position.error(fmt::format("'{}' is outside a loop", peek().text));
    if (take("break"))
      return addStatement(ast::Break{}, position);
    if (take("continue"))
      return addStatement(ast::Continue{}, position);
    if (take("return"))
      return addStatement(parseReturn(position), position);
    if (take("assert")) {
      const ast::Expr *condition = parseExpression();
      return addStatement(ast::Assert{condition, take(",") ? parseExpression() : nullptr},
                          position);
    }
    if (at("import") || at("from"))
      return addStatement(parseImport(), position);
    if (takeSoftKeyword("state"))
      return addStatement(parseState(position), position);
    return parseAssignment();
  }

  ast::Return parseReturn(Position position) {
    if (!context.definition || context.definition == DefinitionKind::Module)
      throw position.error("'return' is outside a function");
    if (at(Kind::Newline))
      return {};
    if (ast::Definition::isUpdate(*context.definition))
      throw position.error("an optimizer returns nothing: it assigns to its first parameter");
    return {parseExpressionList()};
  }

  ast::DeclareState parseState(Position position) {
    if (!context.definition || !ast::Definition::isUpdate(*context.definition))
      throw position.error("'state' belongs in an optimizer; a module has Parameter and Buffer");
    std::string name = expectName();
    expect("=");
    return {std::move(name), parseExpression()};
  }

  std::string parseDottedName() {
    std::string name = expectName();
    while (take("."))
      name += "." + expectName();
    return name;
  }

  ast::Import parseImport() {
    ast::Import statement{take("from") ? parseDottedName() : ""};
    expect("import");
    if (!statement.from.empty() && at("*")) {
      statement.items.push_back({"*", "*", advance().position});
      return statement;
    }
    bool parenthesized = take("(");
    do {
      ast::Import::Item item{.position = peek().position};
      item.name = statement.from.empty() ? parseDottedName() : expectName();
      item.alias = take("as") ? expectName() : item.name;
      if (item.alias.find('.') != std::string::npos)
        throw expected("'as' and a name, since the file is in a folder");
      statement.items.push_back(std::move(item));
    } while (take(",") && !at(")"));
    if (parenthesized)
      expect(")");
    return statement;
  }

  const Stmt *parseAssignment() {
    Position start = peek().position;
    ast::Assign statement{.value = parseExpressionList()};
    Position position = peek().position;
    if (std::optional<ast::Operator> op = takeAugmentedOperator()) {
      checkTarget(*statement.value);
      if (statement.value->as<ast::Sequence>())
        throw position.error("an augmented assignment takes one target");
      return addStatement(ast::AugmentedAssign{*op, statement.value, parseExpressionList()},
                          position);
    }
    while (take("=")) {
      checkTarget(*statement.value);
      statement.targets.push_back(statement.value);
      statement.value = parseExpressionList();
    }
    return addStatement(std::move(statement), start);
  }

  Context context;
};

/// Reads a first statement "format_version = N" from the bare text, since a later version may have
/// changed even the tokens.
void checkFormatVersion(const SourceFile &file) {
  llvm::StringRef rest = llvm::StringRef(file.text).ltrim();
  while (rest.starts_with("#"))
    rest = rest.split('\n').second.ltrim();
  const Position position{&file, file.text.size() - rest.size()};
  const auto [name, value] = rest.split('\n').first.split('#').first.split('=');
  if (name.trim() != "format_version")
    return;
  int64_t version = 0;
  if (value.trim().getAsInteger(10, version) || version < 1)
    throw position.error("format_version must be a whole number, from 1");
  if (version > kModelFormatVersion)
    throw position.error(
        fmt::format("the model has format version {}, newer than this dtc's {}; update dtc",
                    version, kModelFormatVersion));
}

} // namespace

std::unique_ptr<ast::Tree> parse(const SourceFile &file) {
  checkFormatVersion(file);
  auto tree = std::make_unique<ast::Tree>();
  Parser(file, *tree).parseFile();
  return tree;
}

} // namespace dtc::lang
