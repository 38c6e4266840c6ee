#include "runtime/comm/job.h"

#include "runtime/comm/stop_signals.h"
#include "runtime/comm/supervisor.h"
#include "runtime/comm/watchdog.h"
#include "runtime/comm/world.h"
#include "support/process.h"

#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace dtc {
namespace {

std::optional<int> numberInEnvironment(const char *name) {
  const char *text = std::getenv(name);
  int value = 0;
  if (!text || std::from_chars(text, text + std::strlen(text), value).ec != std::errc())
    return std::nullopt;
  return value;
}

std::optional<int> terminalColumns() {
  const char *kind = std::getenv("TERM");
  winsize size{};
  if ((kind && std::string_view(kind) == "dumb") || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
    return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// If a standard stream were closed, the next file opened would receive what is meant for it.
void occupyStandardDescriptors() {
  for (int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(number, F_GETFD) < 0)
      open("/dev/null", O_RDWR);
}

/// Set once this process has joined a job that a supervisor started.
std::atomic<Mailbox *> supervisorsMailbox;

/// Ends a job that some ranks no longer take part in.
[[noreturn]] void leaveAbsentRanks(const World::Verdict &verdict, int rank, const Outcome *cause,
                                   Seconds timeout) {
  if (rank != verdict.speaker) {
    // The launcher ends all ranks when the first has gone, and that must be the speaker.
    std::this_thread::sleep_for(gracePeriod(timeout));
    exitAtOnce(static_cast<int>(ExitStatus::Failed));
  }
  const bool several = verdict.absent.size() > 1;
  abandonJob(cause
                 ? *cause
                 : Outcome{ExitStatus::Failed,
                           fmt::format("rank{} {} {} stalled: no answer within {} s (DTC_TIMEOUT)",
                                       several ? "s" : "", fmt::join(verdict.absent, ", "),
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
    mailbox.post({body({solo, mailbox.stopRequested, mailbox.terminalColumns})});
  } catch (const std::exception &exception) {
    mailbox.post(outcomeOf(exception));
  }
  return 0;
}

int runUnderLauncher(std::atomic<bool> &stopRequested, FunctionRef<ExitStatus(const Rank &)> body) {
  Mailbox *mailbox = supervisorsMailbox;
  const Seconds timeout = peerTimeout();
  std::unique_ptr<World> world;
  Watchdog(*launcherRank(), timeout).watch("MPI's start-up", [&] { world = joinWorld(timeout); });
  std::optional<Outcome> own;
  bool hasStalled = false;
  try {
    // A launcher gives its ranks a terminal of its own, wherever their output really goes.
    own = {body({world->ranks(), mailbox ? mailbox->stopRequested : stopRequested,
                 mailbox ? mailbox->terminalColumns : std::nullopt})};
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

  const World::Verdict verdict = world->conclude(own ? &*own : nullptr);
  if (!verdict.absent.empty())
    leaveAbsentRanks(verdict, world->ranks().rank(),
                     own && !own->error.empty() && !hasStalled ? &*own : nullptr, timeout);
  if (own && verdict.speaker == world->ranks().rank()) {
    if (mailbox)
      mailbox->post(*own);
    else
      own->report();
  }
  // The supervisor has the status, and mpirun would only add words of its own to it.
  return mailbox ? 0 : static_cast<int>(verdict.status);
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

std::optional<int> launcherRank() {
  if (const std::optional<int> rank = numberInEnvironment("OMPI_COMM_WORLD_RANK"))
    return rank;
  if (numberInEnvironment("PMI_SIZE") > 1)
    return numberInEnvironment("PMI_RANK");
  // A batch script or an interactive shell is a lone task of Slurm's, and no rank of anything.
  if (numberInEnvironment("SLURM_STEP_NUM_TASKS") > 1)
    return numberInEnvironment("SLURM_PROCID");
  return std::nullopt;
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
    if (launcherRank())
      return runUnderLauncher(stopRequested, body);
    if (mailbox)
      return runAloneUnder(*mailbox, body);
    if (const int ranks = countRanks(); ranks > 1 || restarts.most > 0)
      return superviseRanks(ranks, arguments, restarts, terminalColumns()).report();
    SoloGroup solo;
    return static_cast<int>(body({solo, stopRequested, terminalColumns()}));
  } catch (const std::exception &exception) {
    return Outcome::of(exception).report();
  }
}

} // namespace dtc
