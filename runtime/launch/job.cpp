#include "runtime/launch/job.h"

#include "runtime/comm/local_world.h"
#include "runtime/launch/launcher.h"
#include "runtime/launch/stop_signals.h"
#include "runtime/launch/supervisor.h"
#include "support/process.h"

#include <csignal>
#include <cstdlib>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace dtc {
namespace {

std::optional<int> terminalColumns() {
  const char *kind = std::getenv("TERM");
  winsize size{};
  if ((kind && std::string_view(kind) == "dumb") || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
    return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// If a standard stream were closed, the next file opened would receive what is meant for it.
/// Writing to a closed standard output still fails, so that a result is not lost unseen.
void occupyStandardDescriptors() {
  for (int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(number, F_GETFD) < 0)
      open("/dev/null", number == STDOUT_FILENO ? O_RDONLY : O_RDWR);
}

/// Set once this process has joined a job that a supervisor started.
std::atomic<Mailbox *> supervisorsMailbox;

/// Ends a job that some ranks no longer take part in.
[[noreturn]] void leaveAbsentRanks(const World::Conclusion &conclusion, int rank,
                                   const Outcome *cause, Seconds timeout) {
  if (rank != conclusion.speaker) {
    // All ranks are ended when the first has gone, and that must be the speaker.
    std::this_thread::sleep_for(gracePeriod(timeout));
    exitAtOnce(static_cast<int>(ExitStatus::Failed));
  }
  const bool several = conclusion.absent.size() > 1;
  abandonJob(cause
                 ? *cause
                 : Outcome{ExitStatus::Failed,
                           fmt::format("rank{} {} {} stalled: no answer within {} s (DTC_TIMEOUT)",
                                       several ? "s" : "", fmt::join(conclusion.absent, ", "),
                                       several ? "have" : "has", timeout.count())});
}

Outcome outcomeOf(const std::exception &exception) {
  if (Mailbox *mailbox = supervisorsMailbox;
      mailbox && dynamic_cast<const LastingError *>(&exception))
    mailbox->failsForGood = true;
  return Outcome::of(exception);
}

int runAloneUnder(Mailbox &mailbox, FunctionRef<ExitStatus(const Rank &)> body) {
  try {
    SoloGroup solo;
    mailbox.post({body({solo, mailbox.stopRequested, terminalColumns()})});
  } catch (const std::exception &exception) {
    mailbox.post(outcomeOf(exception));
  }
  return 0;
}

int runAmongOthers(std::atomic<bool> &stopRequested, FunctionRef<ExitStatus(const Rank &)> body) {
  Mailbox *mailbox = supervisorsMailbox;
  const Seconds timeout = peerTimeout();
  const std::unique_ptr<World> world =
      mailbox
          ? joinLocalWorld(mailbox->worldMemory, supervisedRank().value(), mailbox->ranks, timeout)
          : joinLaunchersWorld(timeout);
  std::optional<Outcome> own;
  bool hasStalled = false;
  try {
    // A launcher gives its ranks a terminal of its own, wherever their output really goes.
    own = {body({world->ranks(), mailbox ? mailbox->stopRequested : stopRequested,
                 mailbox ? terminalColumns() : std::nullopt})};
  } catch (const PeerFailed &) {
    own.reset();
  } catch (const Stalled &) {
    own = {ExitStatus::Failed,
           fmt::format("rank {} waited {} s (DTC_TIMEOUT) for the others or for its GPU, though "
                       "all ranks still answer; the network may have failed",
                       world->ranks().rank(), timeout.count())};
    hasStalled = true;
    world->raiseAlarm();
  } catch (const std::exception &exception) {
    own = outcomeOf(exception);
    world->raiseAlarm();
  }

  const World::Conclusion conclusion = world->conclude(own ? &*own : nullptr);
  if (!conclusion.absent.empty())
    leaveAbsentRanks(conclusion, world->ranks().rank(),
                     own && !own->error.empty() && !hasStalled ? &*own : nullptr, timeout);
  if (own && conclusion.speaker == world->ranks().rank()) {
    if (mailbox)
      mailbox->post(*own);
    else
      own->report();
  }
  // The supervisor has the status, and would take any other than 0 for a rank that has died.
  return mailbox ? 0 : static_cast<int>(conclusion.status);
}

} // namespace

void allowRestarts() {
  if (Mailbox *mailbox = supervisorsMailbox)
    mailbox->hasBegun = true;
}

void abandonJob(const Outcome &outcome) {
  if (Mailbox *mailbox = supervisorsMailbox)
    mailbox->post(outcome);
  else
    outcome.report();
  exitAtOnce(static_cast<int>(outcome.status));
}

int runJob(const std::vector<std::string> &arguments, FunctionRef<int()> countRanks,
           FunctionRef<ExitStatus(const Rank &)> body, const Restarts &restarts) {
  static std::atomic<bool> stopRequested;
  recordStopSignalsIn(stopRequested);
  // Training goes on when whoever read its progress has gone, and a file that outgrows its limit
  // is a failed write like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  occupyStandardDescriptors();
  try {
    peerTimeout(); // A wrong value is reported once, and not by each rank.
    Mailbox *mailbox = supervisorsMailbox = attachToSupervisor();
    if (mailbox)
      recordStopSignalsIn(mailbox->stopRequested);
    if (mailbox && mailbox->ranks == 1)
      return runAloneUnder(*mailbox, body);
    if (mailbox || launcherRank())
      return runAmongOthers(stopRequested, body);
    if (const int ranks = countRanks(); ranks > 1 || restarts.most > 0)
      return superviseRanks(ranks, arguments, restarts).report();
    SoloGroup solo;
    return static_cast<int>(body({solo, stopRequested, terminalColumns()}));
  } catch (const std::exception &exception) {
    if (supervisorsMailbox)
      abandonJob(Outcome::of(exception));
    return Outcome::of(exception).report();
  }
}

} // namespace dtc
