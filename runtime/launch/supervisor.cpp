#include "runtime/launch/supervisor.h"

#include "runtime/comm/local_world.h"
#include "runtime/launch/launcher.h"
#include "runtime/launch/stop_signals.h"
#include "support/process.h"

#include <csignal>
#include <cstring>
#include <map>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace dtc {
namespace {

constexpr const char *kMailboxVariable = "DTC_SUPERVISOR_MAILBOX", *kRankVariable = "DTC_RANK";

/// The processes of the ranks. None outlives this object.
class RankProcesses {
public:
  RankProcesses() = default;
  RankProcesses(const RankProcesses &) = delete;
  RankProcesses &operator=(const RankProcesses &) = delete;
  ~RankProcesses() {
    for (const auto &entry : ranks_)
      kill(entry.first, SIGKILL);
    for (const auto &entry : ranks_)
      TEMP_FAILURE_RETRY(waitpid(entry.first, nullptr, 0));
  }

  void start(int rank, std::vector<std::string> words, Mailbox &mailbox) {
    const pid_t supervisor = getpid(), child = fork();
    if (child < 0)
      throw RunError("cannot start the ranks: {}", systemError());
    if (child > 0) {
      ranks_[child] = rank;
      return;
    }
    holdBackStopSignals();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv(kRankVariable, std::to_string(rank).c_str(), /*replace=*/1);
    if (getppid() == supervisor)
      replaceProcess(std::move(words));
    mailbox.post({ExitStatus::Failed, "cannot start the ranks: " + systemError()});
    _exit(1);
  }

  /// Waits until all have ended well, or says how the first has not.
  std::optional<std::string> awaitFailure() {
    while (!ranks_.empty()) {
      int status = 0;
      const pid_t child = awaitChild(status);
      if (child < 0)
        throw RunError("cannot wait for the ranks: {}", systemError());
      const auto ended = ranks_.extract(child);
      if (!ended || status == 0)
        continue;
      if (!WIFSIGNALED(status))
        return fmt::format("rank {} ended with status {} before the run did", ended.mapped(),
                           WEXITSTATUS(status));
      const int signal = WTERMSIG(status);
      return fmt::format("rank {} was ended by signal {} ({}){}", ended.mapped(), signal,
                         strsignal(signal),
                         signal == SIGKILL ? "; the system does this when memory runs out" : "");
    }
    return std::nullopt;
  }

private:
  /// Whoever wakes this process means the whole job, so that signal is passed on meanwhile.
  pid_t awaitChild(int &status) const {
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG)) == 0)
      if (sigwaitinfo(&signals, nullptr) == SIGCONT)
        for (const auto &entry : ranks_)
          kill(entry.first, SIGCONT);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return child;
  }

  std::map<pid_t, int> ranks_;
};

Outcome runRanksOnce(std::vector<std::string> words, Mailbox &mailbox) {
  words.insert(words.begin(), executablePath());
  const Descriptor memory = createSharedMemory();
  mailbox.worldMemory = memory.get();
  std::optional<std::string> failure;
  {
    RankProcesses processes;
    for (int rank = 0; rank < mailbox.ranks; ++rank)
      processes.start(rank, words, mailbox);
    failure = processes.awaitFailure();
  }
  return mailbox.takeOutcome().value_or(
      Outcome{ExitStatus::Failed, failure.value_or("the ranks ended before the run did")});
}

} // namespace

void Mailbox::post(const Outcome &outcome) {
  if (claimed_.exchange(true))
    return;
  status_ = outcome.status;
  error_.at(outcome.error.copy(error_.data(), error_.size() - 1)) = '\0';
  posted_ = true;
}

std::optional<Outcome> Mailbox::takeOutcome() {
  claimed_ = false;
  if (!posted_.exchange(false))
    return std::nullopt;
  return Outcome{status_, error_.data()};
}

Outcome superviseRanks(int ranks, const std::vector<std::string> &arguments,
                       const Restarts &restarts) {
  const Descriptor shared = createSharedMemory();
  auto *mailbox = new (mapSharedMemory(shared.get(), 0, sizeof(Mailbox))) Mailbox();
  mailbox->ranks = ranks;
  recordStopSignalsIn(mailbox->stopRequested);
  setenv(kMailboxVariable, std::to_string(shared.get()).c_str(), /*replace=*/1);
  // NCCL sets itself up over sockets, and would otherwise listen on an outside address.
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  // If whoever started this process ignores its children, their statuses would be lost here too.
  std::signal(SIGCHLD, SIG_DFL);

  Outcome outcome = runRanksOnce(arguments, *mailbox);
  auto mayRestart = [&] {
    return outcome.status == ExitStatus::Failed && mailbox->hasBegun && !mailbox->failsForGood &&
           !mailbox->stopRequested;
  };
  for (int restart = 1; restart <= restarts.most && mayRestart(); ++restart) {
    const std::string notice = fmt::format("warning: {}. Restart {} of at most {}\n", outcome.error,
                                           restart, restarts.most);
    std::fputs(notice.c_str(), stderr);
    outcome = runRanksOnce(restarts.arguments, *mailbox);
  }
  return outcome;
}

std::optional<int> supervisedRank() {
  return std::getenv(kMailboxVariable) ? numberInEnvironment(kRankVariable) : std::nullopt;
}

Mailbox *attachToSupervisor() {
  const std::optional<int> shared = numberInEnvironment(kMailboxVariable);
  return shared ? reinterpret_cast<Mailbox *>(mapSharedMemory(*shared, 0, sizeof(Mailbox)))
                : nullptr;
}

} // namespace dtc
