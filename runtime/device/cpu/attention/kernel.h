#pragma once

#include "runtime/device/cpu/attention.h"
