//! Names each kind of change. The audit log, receipts and notices all identify a change by its
//! action.

use fusebox_shared::string_enum;

string_enum! {
    /// The kind of change that was made. Later releases may add more kinds.
    pub enum Action {
        Engage = "override.engage",
        Change = "override.change",
        Release = "override.release",
        /// An override was released because its time was up.
        Expire = "override.expire",
        /// An override was held past its time.
        Overdue = "override.overdue",
        /// An override expired while the server was down, so it will be released after a notice.
        Notice = "override.notice",
        /// Someone became the owner of an override at a handoff.
        TakeOver = "override.take_over",
        /// Someone engaged an override on a service for which they hold no role.
        BreakGlass = "override.break_glass",
        /// One of the service's owners confirmed that they know of that.
        AcknowledgeGlass = "glass.acknowledge",
        /// Someone engaged an override although a guard of the policy refused it.
        PassGuard = "override.pass_guard",
        EngageBulk = "bulk.engage",
        ReleaseBulk = "bulk.release",
        /// A stepped release took its first step.
        StartSteps = "steps.start",
        Step = "steps.advance",
        StepBack = "steps.back",
        FinishSteps = "steps.complete",
        StopSteps = "steps.stop",
        /// A version went to every instance at once.
        ApplyPolicy = "policy.apply",
        /// A version was stored, to wait for approval.
        ProposePolicy = "policy.propose",
        ApprovePolicy = "policy.approve",
        WithdrawPolicy = "policy.withdraw",
        RollBack = "policy.rollback",
        StartRollout = "rollout.start",
        /// A stage began, or its canaries changed.
        AdvanceRollout = "rollout.advance",
        PauseRollout = "rollout.pause",
        ResumeRollout = "rollout.resume",
        CompleteRollout = "rollout.complete",
        /// An agent connected, or a target was added, for a service that had no policy.
        RegisterService = "service.register",
        RetireInstance = "instance.retire",
        /// An agent reported a revision that the store does not have.
        FindConflict = "conflict.find",
        AdoptConflict = "conflict.adopt",
        DiscardConflict = "conflict.discard",
        CreateEnvironment = "environment.create",
        ChangeEnvironment = "environment.change",
        DeleteEnvironment = "environment.delete",
        CreateUser = "user.create",
        ChangeUser = "user.change",
        /// A user or a group was given a role for a team, a service or an environment.
        AddGrant = "user.add_grant",
        RemoveGrant = "user.remove_grant",
        RetireService = "service.retire",
        RestoreService = "service.restore",
        RenameService = "service.rename",
        /// A repository applied the text that a service already had.
        TrackPolicy = "policy.track",
        /// Someone added a note to the timeline, or a pipeline marked a deploy.
        Annotate = "timeline.note",
        CreateTeam = "team.create",
        DeleteTeam = "team.delete",
        CreateToken = "token.create",
        RevokeToken = "token.revoke",
        /// An admin reviewed the users and tokens that an earlier copy of the store brought back.
        ReviewAccess = "token.review",
        AddTarget = "target.add",
        RemoveTarget = "target.remove",
        AddRule = "rule.add",
        RemoveRule = "rule.remove",
        AddDestination = "destination.add",
        RemoveDestination = "destination.remove",
        AddNote = "note.add",
        RemoveNote = "note.remove",
        AcceptHandoff = "handoff.accept",
        SetFault = "demo.fault",
        /// Stands for any action that a newer release has stored and this one does not know.
        Unknown = "unknown",
    }
}

impl Action {
    pub fn title(self) -> &'static str {
        match self {
            Self::Engage => "Override engaged",
            Self::Change => "Override changed",
            Self::Release => "Override released",
            Self::Expire => "Override expired",
            Self::Overdue => "Override became overdue",
            Self::Notice => "Override expired while Fusebox was down",
            Self::TakeOver => "Override taken over",
            Self::BreakGlass => "Glass broken",
            Self::AcknowledgeGlass => "Broken glass acknowledged",
            Self::PassGuard => "Guard passed",
            Self::EngageBulk => "Bulk change made",
            Self::ReleaseBulk => "Bulk change undone",
            Self::StartSteps => "Stepped release started",
            Self::Step => "Stepped release advanced",
            Self::StepBack => "Stepped release went back",
            Self::FinishSteps => "Stepped release finished",
            Self::StopSteps => "Stepped release stopped",
            Self::ApplyPolicy => "Policy applied",
            Self::ProposePolicy => "Policy sent for approval",
            Self::ApprovePolicy => "Policy approved",
            Self::WithdrawPolicy => "Policy withdrawn",
            Self::RollBack => "Policy rolled back",
            Self::StartRollout => "Rollout started",
            Self::AdvanceRollout => "Rollout advanced",
            Self::PauseRollout => "Rollout paused",
            Self::ResumeRollout => "Rollout resumed",
            Self::CompleteRollout => "Rollout finished",
            Self::RegisterService => "Service added",
            Self::RetireInstance => "Instance retired",
            Self::FindConflict => "Conflict found",
            Self::AdoptConflict => "Conflict resolved for the agents",
            Self::DiscardConflict => "Conflict resolved for the database",
            Self::CreateEnvironment => "Environment created",
            Self::ChangeEnvironment => "Environment changed",
            Self::DeleteEnvironment => "Environment deleted",
            Self::CreateUser => "User added",
            Self::ChangeUser => "User changed",
            Self::AddGrant => "Role granted",
            Self::RemoveGrant => "Role taken away",
            Self::CreateTeam => "Team created",
            Self::RetireService => "Service retired",
            Self::RestoreService => "Service restored",
            Self::RenameService => "Service renamed",
            Self::TrackPolicy => "Policy matched to its repository",
            Self::Annotate => "Note added to the timeline",
            Self::DeleteTeam => "Team deleted",
            Self::CreateToken => "Token created",
            Self::RevokeToken => "Token revoked",
            Self::ReviewAccess => "Access reviewed",
            Self::AddTarget => "Scrape target added",
            Self::RemoveTarget => "Scrape target removed",
            Self::AddRule => "Alert rule added",
            Self::RemoveRule => "Alert rule removed",
            Self::AddDestination => "Notice destination added",
            Self::RemoveDestination => "Notice destination removed",
            Self::AddNote => "Handoff note added",
            Self::RemoveNote => "Handoff note removed",
            Self::AcceptHandoff => "Handoff accepted",
            Self::SetFault => "Demo fault set",
            Self::Unknown => "Change by a newer release",
        }
    }
}
