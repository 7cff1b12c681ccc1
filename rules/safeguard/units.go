package safeguard

import (
	"fmt"
	"math"
)

// A number in the same units as a time lies between these multiples of it: from the 1970s to the year 9999 and more.
const LeastRatio, MostRatio = 1.0 / 20, 300

// LeastDate is the least number that is taken for a date, such as 20270102, where a count could stand as well.
const LeastDate = 1e7

// OtherUnits reports whether data cannot be in the units of a time. Zero and infinity stand for "always" and "never" in any.
func OtherUnits(time, data float64) bool {
	ratio := math.Abs(data / time)
	return ratio > 0 && !math.IsInf(ratio, 0) && (ratio < LeastRatio || ratio > MostRatio)
}

// WrongUnits leaves a key whose data is not in the units of the time that it met.
func WrongUnits(what string, time, data float64) Skip {
	return Skip{Units, fmt.Sprintf("the time is in %s, but %s like %s; mend the rule, or add FORCE UNITS", unitOf(time), what, unitOf(data))}
}

func unitOf(stamp float64) string {
	const year1973 = 1e8
	stamp = math.Abs(stamp)
	if stamp < year1973 {
		return "units other than Unix time"
	}
	return []string{"seconds", "milliseconds", "microseconds", "nanoseconds"}[min(3, int(math.Log10(stamp/year1973))/3)]
}
