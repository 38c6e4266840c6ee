#include "runtime/comm/stop_signals.h"

#include <csignal>

namespace dtc {
namespace {

std::atomic<std::atomic<bool> *> stopFlag;
std::atomic<bool> signalled;

void onStopSignal(int /*signal*/) {
  signalled = true;
  stopFlag.load()->store(true);
}

void maskTermination(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(how, &signals, nullptr);
}

} // namespace

void recordStopSignalsIn(std::atomic<bool> &flag) {
  stopFlag = &flag;
  for (int signal : {SIGTERM, SIGUSR1, SIGUSR2, SIGINT, SIGHUP, SIGXCPU}) {
    struct sigaction action{};
    // Under nohup, a run outlives its terminal.
    if (signal == SIGHUP && sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      continue;
    action.sa_handler = onStopSignal;
    action.sa_flags = SA_RESTART | (signal == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    sigaction(signal, &action, nullptr);
  }
  maskTermination(SIG_UNBLOCK);
}

bool wasSignalled() { return signalled; }

void holdBackTermination() { maskTermination(SIG_BLOCK); }

} // namespace dtc
