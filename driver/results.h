// What the driver gives its caller. It prints nothing and writes no file. An error is an exception
// of support/error.h.
#pragma once

#include "formats/plan/plan_generated.h"

#include <functional>

namespace dtc {

/// Something that the user should read.
struct CompileMessage {
  enum class Kind : uint8_t {
    /// One line, which starts with a place if it has one.
    Warning,
    /// What was chosen to meet the budget, as lines of a recipe under a comment.
    Choices,
  };

  Kind kind = Kind::Warning;
  std::string text;
};

struct Compiled {
  fb::PlanT plan;
  std::vector<CompileMessage> messages;
};

/// For a caller that follows the work as it goes. Either member may be empty.
struct CompileListener {
  /// Gets each message when it arises, and so also those that come before an error.
  std::function<void(const CompileMessage &)> onMessage;
  /// Takes the number and the name of a pass, and the IR that it left.
  std::function<void(size_t number, std::string_view pass, std::string_view ir)> afterPass;

  /// A listener that does the same, and also appends each message to `messages`.
  CompileListener collectingIn(std::vector<CompileMessage> &messages) const {
    return {[&messages, forward = onMessage](const CompileMessage &message) {
              messages.push_back(message);
              if (forward)
                forward(message);
            },
            afterPass};
  }
};

} // namespace dtc
