#include "runtime/comm/job.h"

#include "runtime/comm/stop_signals.h"
#include "runtime/comm/supervisor.h"
#include "runtime/comm/world.h"

#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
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

int runUnderLauncher(std::atomic<bool> &stopRequested, FunctionRef<ExitStatus(const Rank &)> body) {
  Mailbox *mailbox = attachToSupervisor();
  if (mailbox)
    recordStopSignalsIn(mailbox->stopRequested);
  const std::unique_ptr<World> world = joinWorld();
  std::optional<Outcome> own;
  try {
    // A launcher gives its ranks a terminal of its own, wherever their output really goes.
    own = {body({world->ranks(), mailbox ? mailbox->stopRequested : stopRequested,
                 mailbox ? mailbox->terminalColumns : std::nullopt})};
  } catch (const PeerFailed &) {
    own.reset();
  } catch (const std::exception &exception) {
    own = Outcome::of(exception);
    world->raiseAlarm();
  }

  const World::Verdict verdict = world->conclude(own ? &*own : nullptr);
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
           FunctionRef<ExitStatus(const Rank &)> body) {
  static std::atomic<bool> stopRequested;
  recordStopSignalsIn(stopRequested);
  // Training goes on when whoever read its progress has gone, and a file that outgrows its limit
  // is a failed write like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  occupyStandardDescriptors();
  try {
    if (launcherRank())
      return runUnderLauncher(stopRequested, body);
    if (const int ranks = countRanks(); ranks > 1)
      return superviseRanks(ranks, arguments, stopRequested, terminalColumns()).report();
    SoloGroup solo;
    return static_cast<int>(body({solo, stopRequested, terminalColumns()}));
  } catch (const std::exception &exception) {
    return Outcome::of(exception).report();
  }
}

} // namespace dtc
