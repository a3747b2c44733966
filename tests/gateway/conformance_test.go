// Package gateway runs Gateway API's conformance suite, unmodified. See tests/README.md.
package gateway

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
