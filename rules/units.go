package rules

import (
	"fmt"
	"math"
)

// A number in the same units as a time lies between these multiples of it: from the 1970s to the year 9999 and more.
const leastRatio, mostRatio = 1.0 / 20, 300

// leastDate is the least number that is taken for a date, such as 20270102, where a count could stand as well.
const leastDate = 1e7

// otherUnits reports whether data cannot be in the units of a time. Zero and infinity stand for "always" and "never" in any.
func otherUnits(time, data float64) bool {
	ratio := math.Abs(data / time)
	return isFinite(ratio) && ratio != 0 && (ratio < leastRatio || ratio > mostRatio)
}

func unitsSkip(what string, time, data float64) Skip {
	return Skip{ForceUnits, fmt.Sprintf("the time is in %s, but %s like %s; mend the rule, or add FORCE UNITS", unitOf(time), what, unitOf(data))}
}

func unitOf(stamp float64) string {
	const year1973 = 1e8
	stamp = math.Abs(stamp)
	if stamp < year1973 {
		return "units other than Unix time"
	}
	return []string{"seconds", "milliseconds", "microseconds", "nanoseconds"}[min(3, int(math.Log10(stamp/year1973))/3)]
}
