// Learning-rate schedules.
#pragma once
